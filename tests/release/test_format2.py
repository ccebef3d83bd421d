"""The files of format 2 mean what they meant when they were written. format2/README.md says what each is."""

import json
import shutil
from pathlib import Path

import pytest

from release.gates import assert_same_cases, assert_same_judgement, blocking, of_kind

FORMAT2 = Path(__file__).with_name("format2")
# The arguments of `opgate gate`, and the file that holds the release's answer.
GATES = {
    "whole": (["whole"], "whole/gate.json"),
    "interrupted": (["interrupted", "--partial"], "expected/interrupted.json"),
    "baseline file": (["whole", "--baseline", "baseline/gate.json"], "expected/compared.json"),
    "baseline folder": (["whole", "--baseline", "baseline"], "expected/compared.json"),
}


def released(name):
    return json.loads((FORMAT2 / name).read_text())


@pytest.fixture
def old(project):
    shutil.copytree(FORMAT2, project.path, dirs_exist_ok=True)
    return project


@pytest.mark.parametrize(("arguments", "answer"), GATES.values(), ids=GATES)
def test_the_gate_judges_old_results_as_the_release_did(old, arguments, answer):
    ran = old.opgate("gate", *arguments, "--json")
    assert_same_judgement(ran.json, released(answer))


@pytest.mark.parametrize(
    ("folder", "answer"),
    [("whole", "whole/junit.xml"), ("repeated", "repeated/junit.xml"), ("interrupted", "expected/interrupted.xml")],
)
def test_old_results_reach_the_merged_junit_with_their_properties(old, folder, answer):
    old.opgate("gate", folder, "--partial", "--out", "judged")
    assert_same_cases(old.path / "judged/junit.xml", FORMAT2 / answer)


def test_old_rounds_keep_their_judgement_and_failure_rates(old):
    expected = released("repeated/gate.json")
    # The release also gave advice on the trials of a test that failed in one round. Those now count for nothing.
    expected["findings"] = [finding for finding in expected["findings"] if finding["kind"] != "survives_corruption"]
    ran = old.opgate("gate", "repeated", "--partial", "--json")
    assert_same_judgement(ran.json, expected)
    assert ran.json["repeats"] == expected["repeats"]


def test_the_old_baseline_of_another_tools_report_tells_new_failures_from_old(project):
    shutil.copytree(FORMAT2 / "other", project.path, dirs_exist_ok=True)
    ran = project.opgate("gate", "now.xml", "--baseline", "baseline/gate.json", "--json")
    assert_same_judgement(ran.json, released("expected/other.json"))


@pytest.mark.parametrize("folder", ["whole", "repeated"])
def test_the_waivers_that_the_release_wrote_excuse_the_old_failures(old, folder):
    with (old.path / "pipelines/waivers.yaml").open("a") as waivers:
        waivers.write((FORMAT2 / f"waive/{folder}.yaml").read_text())
    ran = old.opgate("gate", folder, "--partial", "--json")
    assert ran.blocking == set()
    assert ran.code == 0


def test_a_changed_old_junit_file_is_damaged(old):
    path = old.path / "whole/cpu_fp32/junit.xml"
    path.write_text(path.read_text().replace("kron", "krom"))
    assert "damaged" in old.opgate("gate", "whole", "--json").blocking


def test_a_new_run_of_the_same_project_breaks_nothing_against_its_old_baseline(old, paddle_with_pytest):
    ran = old.opgate("ci", "--baseline", "whole/gate.json", "--json")
    assert ran.blocking == set()
    assert of_kind(ran.json, "old_failure") == {
        ("old_failure", *failure[1:]) for failure in blocking(released("whole/gate.json"))
    }
