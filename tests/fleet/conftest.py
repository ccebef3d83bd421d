import pytest

from harness import Project


def write_pipeline(
    project, paddle, ops=("tanh", "tanh_grad", "tanh_triple_grad", "exp", "exp_grad", "expm1", "abs", "sqrt"), **keys
):
    backend = {"dtypes": ["fp32", "fp64"], "ops": ops, "python": paddle, "ci": {"shards": 3}}
    project.pipeline({"cpu": backend}, suites={"catalog": {"kind": "catalog", "samples": "ordinary"}}, **keys)
    return project


@pytest.fixture
def small(project, paddle):
    """A function that writes a pipeline of a few ops."""
    return lambda **keys: write_pipeline(project, paddle, **keys)


@pytest.fixture(scope="session")
def one_run(tmp_path_factory, paddle):
    """The cells that it gives in one piece."""
    ran = write_pipeline(Project(tmp_path_factory.mktemp("whole") / "project"), paddle).opgate("ci", "--json")
    assert ran.code == 0
    assert ran.states["cpu/tanh_grad/fp64"] == "proven"
    return ran.json["cells"]
