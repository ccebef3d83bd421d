from dataclasses import replace

import pytest

from synthetic import Results, result

PASSING = '<testsuite><testcase name="a"/></testsuite>'
FAILING = '<testsuite><testcase name="b"><failure/></testcase></testsuite>'


def test_another_tools_report_among_the_results_counts(project):
    Results(project).session("cpu_fp32", result("proven"))
    project.write("opgate-results/coverage.xml", "<coverage/>")
    assert project.opgate("gate").code == 0
    project.write("opgate-results/ctest/report.xml", FAILING)
    assert project.opgate("gate", "--json").blocking == {"failure"}


def test_an_empty_folder_does_not_hide_behind_a_report(project):
    project.write("good.xml", PASSING)
    (project.path / "empty").mkdir()
    ran = project.opgate("gate", "good.xml", "empty", "--json")
    assert ran.code == 3
    assert ran.blocking == {"nothing_ran"}


def test_a_merged_file_in_a_folder_is_named_when_it_is_passed_over(project):
    project.write("reports/good.xml", PASSING)
    assert project.opgate("merge", "reports", "-o", "reports/all.xml").code == 0
    ran = project.opgate("gate", "reports", "--json")
    assert ran.json["totals"]["tests"] == 1
    assert len(ran.findings("passed_over")) == 1
    assert "all.xml is merged output" in project.opgate("merge", "reports", "-o", "other.xml").err


@pytest.mark.parametrize("command", [["gate"], ["gate", "opgate-results", "--out", "elsewhere"], ["ci"]])
@pytest.mark.parametrize("baseline", ["opgate-results", "opgate-results/gate.json"])
def test_a_run_is_not_its_own_baseline(project, command, baseline):
    Results(project).session("cpu_fp32", result("failed"))
    assert project.opgate("gate").code == 1
    assert "copy it elsewhere" in project.opgate(*command, "--baseline", baseline).error


def test_results_of_another_commit_than_the_checkouts_say_so(project):
    Results(project).session("cpu_fp32", result("proven"))
    assert not project.opgate("gate", "--json").findings("other_source")
    project.commit()
    assert "commit cccc" in project.opgate("gate", "--json").findings("other_source")[0]["message"]


def test_an_old_plan_is_named_and_planning_again_mends_it(project):
    results = Results(project)
    results.plan("cpu")
    results.session("cpu_fp32", result("proven"), origin=replace(results.origin, commit=""))
    assert "plan.json that is old" in project.opgate("gate", "--json").findings("mismatch")[0]["message"]
    assert project.opgate("plan").code == 0
    assert project.opgate("gate").code == 0


def test_the_environment_may_name_the_pipeline(project):
    project.pipeline({"cpu": {"dtypes": ["int8"]}}).rename(project.path / "other.yaml")
    assert project.opgate("plan", OPGATE_PIPELINE="other.yaml").out.startswith("cpu_int8")
