"""The gate over other tools' reports: which report failed, and which tests were lost. The reports are synthetic."""

import pytest

KEPT = '<testcase classname="m" name="kept"/>'
PASSES = '<testcase classname="m" name="a"/>'
FAILS = '<testcase classname="m" name="a"><failure message="wrong"/></testcase>'
SKIPS = '<testcase classname="m" name="a"><skipped/></testcase>'
FLAKES = '<testcase classname="m" name="a"><flakyFailure/></testcase>'


def against_baseline(project, before, after):
    project.write("before.xml", f"<testsuite>{KEPT}{before}</testsuite>")
    project.write("after.xml", f"<testsuite>{KEPT}{after}</testsuite>")
    project.opgate("gate", "before.xml", "--out", "baseline")
    return project.opgate("gate", "after.xml", "--baseline", "baseline/gate.json", "--json")


def test_a_failure_names_its_report(project):
    project.write("board_a/junit.xml", f"<testsuite>{PASSES}</testsuite>")
    project.write("board_b/junit.xml", f"<testsuite>{FAILS}</testsuite>")
    ran = project.opgate("gate", "board_a/junit.xml", "board_b/junit.xml", "--out", "out", "--json")
    (finding,) = ran.findings("failure")
    assert finding["report"].endswith("board_b/junit.xml")
    assert "board_b" in (project.path / "out/summary.md").read_text()


@pytest.mark.parametrize(("after", "state"), [("", "gone"), (SKIPS, "skipped")], ids=["gone", "skipped"])
def test_a_test_that_passed_and_no_longer_runs_is_lost(project, after, state):
    (finding,) = against_baseline(project, PASSES, after).findings("lost_test")
    assert finding["test"] == "m::a"
    assert state in finding["message"]


@pytest.mark.parametrize(
    ("before", "after"),
    [(PASSES, PASSES), (PASSES, FAILS), (PASSES, FLAKES), (FLAKES, PASSES), (SKIPS, "")],
    ids=["passes", "fails", "turns flaky", "was flaky", "never passed"],
)
def test_a_test_that_still_runs_or_never_passed_is_not_lost(project, before, after):
    assert against_baseline(project, before, after).findings("lost_test") == []


def test_an_old_failure_does_not_excuse_a_second_case_of_the_same_name(project):
    assert against_baseline(project, FAILS + PASSES, FAILS + FAILS).blocking == {"new_failure"}
