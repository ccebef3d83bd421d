import pytest

from harness import Project
from opgate.traces.file import read_trace


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """A project whose trace and runs the tests of one file share."""
    folder = tmp_path_factory.mktemp("traces")
    project = Project(folder / "project")
    project.env["OPGATE_LEASES"] = str(folder / "leases")
    return project


@pytest.fixture(scope="session")
def record():
    def record(project, python, source, name="model"):
        project.write(f"{name}.py", source)
        ran = project.opgate("record", "-o", f"pipelines/{name}.trace", "--python", python, "--", f"{name}.py")
        assert ran.code == 0, ran.err
        return read_trace(project.path / f"pipelines/{name}.trace")

    return record
