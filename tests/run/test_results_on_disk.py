"""A real run, and what the gate says once its files have been tampered with."""

import shutil
import sys

import pytest

from harness import Project


@pytest.fixture(scope="module")
def green(tmp_path_factory, paddle):
    project = Project(tmp_path_factory.mktemp("green") / "project")
    suites = {"catalog": {"kind": "catalog", "samples": "ordinary"}}
    project.pipeline({"cpu": {"dtypes": ["fp32", "fp64"], "ops": ["silu"], "python": paddle}}, suites=suites)
    project.commit()
    ran = project.opgate("ci", "--json")
    assert ran.code == 0, ran.err
    assert set(ran.states.values()) == {"proven"}
    return project


@pytest.fixture
def copy(green, project):
    shutil.copytree(green.path, project.path, dirs_exist_ok=True)
    return project


def test_the_results_can_be_judged_again(copy):
    ran = copy.opgate("gate", "--json")
    assert ran.code == 0
    assert ran.json["scope"] == "full"
    assert ran.json["backends"]["cpu"]["proven"] == 2


@pytest.mark.parametrize("name", ["junit.xml", "manifest.json"])
@pytest.mark.parametrize("fate", ["deleted", "truncated"])
def test_a_lost_result_file_is_incomplete(copy, name, fate):
    path = copy.out / "cpu_fp64" / name
    path.unlink() if fate == "deleted" else path.write_bytes(path.read_bytes()[:300])
    ran = copy.opgate("gate", "--json")
    assert ran.code == 3
    assert ran.states == {"cpu/silu/fp32": "proven", "cpu/silu/fp64": "not_run"}


def test_a_deleted_session_is_incomplete(copy):
    shutil.rmtree(copy.out / "cpu_fp64")
    ran = copy.opgate("gate", "--json")
    assert ran.code == 3
    assert ran.blocking == {"missing_session"}


@pytest.mark.parametrize("committed", [True, False])
def test_results_from_other_source_do_not_mix(copy, committed):
    copy.write("kernel.cc", "// changed")
    if committed:
        copy.commit()
    assert copy.opgate("run", "cpu_fp64").code == 0
    ran = copy.opgate("gate", "--json")
    assert ran.code == 3
    assert ran.states["cpu/silu/fp64"] == "not_run"
    assert ("commit" if committed else "uncommitted") in ran.findings("mismatch")[0]["message"]


def test_a_filter_that_matches_nothing_is_refused_and_loses_nothing(copy):
    assert "did you mean 'silu'?" in copy.opgate("run", "cpu", "--op", "sillu").error
    assert copy.opgate("gate").code == 3
    assert "proven" in copy.opgate("explain", "cpu/silu/fp32").out


@pytest.mark.parametrize(("python", "cause"), [(sys.executable, "cannot import paddle"), ("nowhere", "cannot start")])
def test_an_interpreter_without_the_framework_gives_one_line_with_the_fix(copy, python, cause):
    error = copy.opgate("run", "cpu_fp32", "--python", python).error
    assert cause in error
    assert "--python" in error
