"""A worker in a checkout of its own tests what the client has, or nothing."""

import shutil

import pytest

from bare import bare_suite
from harness import Project
from local_dask import LocalDask
from opgate import cli
from opgate.model import UsageError
from opgate.pipeline.load import load_pipeline
from opgate.plan.origin import origin
from opgate.results.manifest import SessionSpec
from opgate.run.executors import same_files
from opgate.run.executors.same_files import Checkout

IGNORED = (
    *("dist/own-1-py3-none-any.whl", "old-1-py3-none-any.whl", "data/cases.json", "tests/.golden", "a.trace"),
    *("pipelines/ops.py", "run.sh", "build/kernels.so"),
)


@pytest.fixture
def lab(project):
    return Project(project.path.with_name("lab"))


@pytest.fixture
def compare(project, lab, monkeypatch):
    """A function that raises what a worker in the lab would, with no cluster."""
    suites = {
        "catalog": {"kind": "catalog", "modules": ["ops.py"]},
        "replay": {"kind": "replay", "traces": ["../a.trace"]},
        "speed": {"kind": "speed", "ops": ["add"], "against": {"install": ["../old-*.whl"]}},
        "unit": {"kind": "pytest", "paths": ["../tests"]},
        "script": {"kind": "command", "run": ["sh", "run.sh", "--cases=data", "{junit}"]},
    }
    project.pipeline({"cpu": {"dtypes": ["fp32"], "install": ["../dist/*.whl"]}}, suites=suites)
    project.write("tests/test_a.py", "")
    project.commit()
    for name in IGNORED:
        project.write(name, "1")
    shutil.copytree(project.path, lab.path, dirs_exist_ok=True)

    def checkout(host, wheels):
        monkeypatch.chdir(host.path)
        return Checkout(load_pipeline(host.path / "pipelines/default.yaml"), wheels)

    def run(wheels=()):
        pipeline = load_pipeline(project.path / "pipelines/default.yaml")
        for name, session in pipeline.sessions.items():
            spec = SessionSpec(session=name, backend="cpu", dtype=session.dtype, origin=origin(pipeline))
            digests = checkout(project, wheels).describe(spec, ())
            checkout(lab, wheels).require_same(spec, digests)

    return run


def test_logs_and_outputs_may_differ(project, lab, compare):
    project.write("notes.txt", "client")
    project.write("build/only_here.so", "client")
    lab.write("notes.txt", "worker")
    lab.write("tests/output.json", "worker")
    compare()


@pytest.mark.parametrize("name", IGNORED)
def test_a_file_that_a_suite_or_an_install_names_must_be_the_same(lab, compare, name):
    lab.write(name, "2")
    with pytest.raises(UsageError, match=name):
        compare()


def test_a_wheel_of_the_command_line_must_be_the_same(project, lab, compare):
    project.write("torch-1-py3-none-any.whl", "new")
    lab.write("torch-1-py3-none-any.whl", "old")
    with pytest.raises(UsageError, match="torch-1"):
        compare(["torch-1-py3-none-any.whl"])


def test_a_wheel_that_the_client_failed_to_build_is_not_taken_from_the_worker(project, compare):
    shutil.rmtree(project.path / "dist")
    with pytest.raises(UsageError, match="exactly one wheel"):
        compare()


def test_a_test_file_that_only_the_worker_has_is_refused(lab, compare):
    lab.write("tests/conftest.py", "")
    with pytest.raises(UsageError, match="tests"):
        compare()


def test_opgate_itself_must_be_the_same(compare, monkeypatch):
    monkeypatch.setattr(same_files, "_package_digest", lambda package: str(same_files.Path.cwd()))
    with pytest.raises(UsageError, match="the code of opgate"):
        compare()


def test_on_a_cluster_what_a_test_reads_is_compared_and_the_run_stops_at_its_limit(project, lab, monkeypatch):
    bare_suite(project).write("tests/test_a.py", "def test_a(): assert open('golden.txt').read() == 'good'")
    project.commit()
    shutil.copytree(project.path, lab.path, dirs_exist_ok=True)
    project.write("golden.txt", "bad")
    lab.write("golden.txt", "good")
    monkeypatch.chdir(project.path)
    monkeypatch.setattr(cli.endings, "stop_on_signals", lambda: None)
    dask = LocalDask(lab)
    try:
        address = dask.scheduler()
        dask.worker(address, OPGATE_BACKENDS="cpu")
        assert cli.main(["ci", "--scheduler", address]) == 3
        assert "golden.txt, which differs" in (project.out / "gate.json").read_text()
        project.write("golden.txt", "good")
        assert cli.main(["ci", "--scheduler", address]) == 0

        for host in (project, lab):
            for number in range(12):
                host.write(f"tests/test_{number}.py", f"def test_{number}(): assert False")
        assert cli.main(["ci", "--scheduler", address, "--max-failures", "1"]) == 1
        assert "stopped" in (project.out / "gate.json").read_text()
        assert len(project.results()) < 6
    finally:
        dask.close()
