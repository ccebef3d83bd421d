"""The files that the release wrote mean what they meant then. format1/README.md says what each is."""

import json
import shutil
from pathlib import Path

import pytest

from harness import Project
from release.gates import assert_same_cases, assert_same_judgement, blocking, failed_tests, junit_cases, of_kind

FORMAT1 = Path(__file__).with_name("format1")
# The arguments of `opgate gate`, and the file that holds the release's answer.
GATES = {
    "whole": (["whole"], "whole/gate.json"),
    "shards": (["shards"], "expected/shards.json"),
    "interrupted": (["interrupted"], "expected/interrupted.json"),
    "baseline file": (["whole", "--baseline", "baseline/gate.json"], "expected/compared.json"),
    "baseline folder": (["whole", "--baseline", "baseline"], "expected/compared.json"),
}


def released(name):
    return json.loads((FORMAT1 / name).read_text())


def copy_into(project):
    shutil.copytree(FORMAT1, project.path, dirs_exist_ok=True)
    return project


@pytest.fixture
def old(project):
    """A project that holds a copy of all that the release wrote."""
    return copy_into(project)


@pytest.mark.parametrize(("arguments", "answer"), GATES.values(), ids=GATES)
def test_the_gate_judges_old_results_as_the_release_did(old, arguments, answer):
    expected = released(answer)
    ran = old.opgate("gate", *arguments, "--json")
    assert ran.code == 1, ran.err
    assert_same_judgement(ran.json, expected)


def test_an_old_baseline_folder_serves_without_its_gate_json(old):
    (old.path / "baseline/gate.json").unlink()
    ran = old.opgate("gate", "whole", "--baseline", "baseline", "--json")
    assert blocking(ran.json) == blocking(released("expected/compared.json"))


@pytest.mark.parametrize(
    ("folder", "answer"), [("whole", "whole/junit.xml"), ("interrupted", "expected/interrupted.xml")]
)
def test_old_results_reach_the_merged_junit_with_their_properties(old, folder, answer):
    old.opgate("gate", folder, "--out", "judged")
    assert_same_cases(old.path / "judged/junit.xml", FORMAT1 / answer)


def test_old_proofs_are_noted_as_made_by_zeros_alone(old):
    (note,) = old.opgate("gate", "whole", "--json").findings("zeros_only")
    assert "format 1" in note["message"]


def test_a_changed_old_junit_file_is_damaged(old):
    path = old.path / "whole/cpu_fp64/junit.xml"
    path.write_text(path.read_text().replace("kron", "krom"))
    assert "damaged" in old.opgate("gate", "whole", "--json").blocking


def test_a_lost_old_shard_is_missing(old):
    shutil.rmtree(old.path / "shards/second")
    assert "missing_shard" in old.opgate("gate", "shards", "--json").blocking


@pytest.mark.parametrize(
    ("op", "state", "test"),
    [
        ("lgamma", "proven", "unit::tests/test_kernels.py::test_honest"),
        ("diag", "failed", "catalog::diag[fp32-planted-eager]@table"),
    ],
)
def test_explain_reads_old_results(old, op, state, test):
    cell = old.opgate("explain", "cpu", op, "fp32", "--out", "whole", "--json").json["cell"]
    assert cell["state"] == state
    assert cell["tests"] == [test]


def test_the_waivers_that_the_release_wrote_excuse_the_old_failures(old):
    with (old.path / "pipelines/waivers.yaml").open("a") as waivers:
        waivers.write((FORMAT1 / "waive/failures.yaml").read_text())
    ran = old.opgate("gate", "whole", "--json")
    assert ran.blocking == set()
    assert ran.code == 0


def test_waive_writes_waivers_that_excuse_old_failures(old):
    ran = old.opgate("waive", "--reason", "Known.", "--out", "whole")
    with (old.path / "pipelines/waivers.yaml").open("a") as waivers:
        waivers.write(ran.out)
    assert old.opgate("gate", "whole").code == 0


# The tests below run Paddle, in the environment of `paddle_with_pytest`, which is the old pipeline's `install`.


@pytest.fixture(scope="module")
def run_again(tmp_path_factory, paddle_with_pytest):
    """The old pipeline's run today, against the old run as its baseline."""
    project = copy_into(Project(tmp_path_factory.mktemp("again") / "project"))
    return project.opgate("run", "cpu", "--baseline", "whole/gate.json", "--json")


def test_a_new_run_of_the_same_project_breaks_nothing_against_its_old_baseline(run_again):
    assert run_again.blocking == set()
    assert run_again.code == 0
    assert of_kind(run_again.json, "old_failure") >= of_kind(released("expected/compared.json"), "old_failure")


def test_an_old_waiver_for_a_disabled_test_keeps_it_from_running(run_again):
    assert failed_tests(run_again.json) == failed_tests(released("whole/gate.json"))


def test_last_failed_runs_what_failed_in_old_results(old, paddle_with_pytest):
    ran = old.opgate("run", "cpu", "--last-failed", "--out", "whole", "--json")
    expected = released("whole/gate.json")
    assert ran.code == 1, ran.err
    assert blocking(ran.json) == blocking(expected)
    # A command runs whole, so its passing case comes too.
    assert junit_cases(old.path / "whole/junit.xml").keys() == failed_tests(expected)["cpu"] | {"cpp::links"}


def test_resume_finishes_an_old_interrupted_run(old, paddle_with_pytest):
    ran = old.opgate("ci", "--resume", "--out", "interrupted", "--json")
    expected = released("whole/gate.json")
    assert ran.code == 1, ran.err
    assert blocking(ran.json) == blocking(expected)
    assert of_kind(ran.json, "flaky") == of_kind(expected, "flaky")
    assert ran.states["cpu/lgamma/fp32"] == "proven"
    assert ran.states["cpu/i0/fp64"] == "proven"


def test_old_timings_split_shards_as_they_did(old, paddle_with_pytest):
    old.opgate("run", "cpu_fp64", "--shard", "1/2")
    ops = {test.removeprefix("catalog::").partition("[")[0] for test in junit_cases(old.out / "junit.xml")}
    assert ops == {"diag", "i0"}  # without the timings, diag shares a shard with kron
