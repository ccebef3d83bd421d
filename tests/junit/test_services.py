"""The copy of the results that CI services read. The reports are synthetic."""

import pytest
import yaml
from lxml import etree

from opgate.junit import services
from opgate.junit.read import Report
from synthetic import Results, result

# What of Jenkins' junit-10.xsd may be used: each element's attributes and children.
RESULT = ({"message", "type"}, set())
ALLOWED = {
    "testsuites": ({"name", "time", "tests", "failures", "errors"}, {"testsuite"}),
    "testsuite": ({"name", "tests", "failures", "errors", "skipped"}, {"testcase"}),
    "testcase": ({"name", "classname", "time"}, {"failure", "error", "skipped", "system-out"}),
    "failure": RESULT,
    "error": RESULT,
    "skipped": RESULT,
    "system-out": (set(), set()),
}
PASS = '<testcase classname="c" name="pass{}"/>'
FAILURE = '<testcase classname="c" name="fail{}"><failure message="wrong">{}</failure></testcase>'


def report(project, *cases, header=""):
    return project.write("report.xml", f'<testsuite name="suite" {header}>{"".join(cases)}</testsuite>')


def written(folder):
    return sorted(folder.glob("ci-junit-*.xml"))


def shown(folder):
    return {each.test: each for path in written(folder) for each in Report(path)}


def refused_by_jenkins(path):
    refused = []
    for element in etree.parse(path).iter():
        attributes, children = ALLOWED.get(element.tag, (set(), set()))
        refused += set(element.attrib) - attributes
        refused += {child.tag for child in element} - children
    return refused


@pytest.fixture
def gated(project):
    results = Results(project)
    results.session("cpu_fp32", result("proven"), result("failed", "cpu/relu/fp32"))
    project.opgate("gate", "--ci-junit")
    return project


def test_the_copy_keeps_to_jenkins_schema(gated):
    assert refused_by_jenkins(gated.out / "ci-junit-1.xml") == []


def test_the_merged_file_keeps_its_evidence(gated):
    assert "properties" in refused_by_jenkins(gated.out / "junit.xml")


def test_each_case_is_shown_under_its_session(gated):
    expected = {f"cpu_fp32.{each.test}": each.outcome for each in Report(gated.out / "junit.xml")}
    assert {test: each.outcome for test, each in shown(gated.out).items()} == expected


def test_a_later_gate_does_not_count_the_copy(gated):
    assert gated.opgate("gate", "--json").json["totals"]["tests"] == 2


def test_a_later_gate_leaves_no_stale_copy(gated):
    gated.opgate("gate")
    assert written(gated.out) == []


def test_gitlab_is_given_the_files_that_the_exported_gate_writes(project):
    Results(project).session("cpu_fp32", result("proven"))
    job = yaml.safe_load(project.opgate("export", "gitlab").out)["gate"]
    project.opgate(*job["script"][-1].partition("${SINCE")[0].split()[1:])
    assert list(project.path.glob(job["artifacts"]["reports"]["junit"])) == [project.out / "ci-junit-1.xml"]


def test_a_report_that_lies_where_the_merged_file_would_is_copied_too(project):
    project.write("opgate-results/junit.xml", report(project, FAILURE.format(1, "")).read_text())
    project.opgate("gate", "opgate-results/junit.xml", "--ci-junit")
    assert list(shown(project.out)) == ["suite.c::fail1"]


def test_cases_of_one_name_get_different_names(project):
    services.write_for_services([report(project, PASS.format(1), PASS.format(1))], project.out)
    assert list(shown(project.out)) == ["suite.c::pass1", "suite.c::pass1 (2)"]


def test_a_failure_that_only_a_header_admits_becomes_a_case(project):
    services.write_for_services([report(project, PASS.format(1), header='failures="1"')], project.out)
    assert shown(project.out)["suite::(header)"].failed


@pytest.fixture(scope="module")
def huge(tmp_path_factory):
    """The copy of a report of 110 MB, in which every case fails."""
    folder = tmp_path_factory.mktemp("huge")
    cases = "".join(FAILURE.format(number, "x" * 8000) for number in range(13_700))
    (folder / "report.xml").write_text(f"<testsuite>{cases}</testsuite>")
    services.write_for_services([folder / "report.xml"], folder)
    return folder


def test_each_file_is_within_gitlabs_limit(huge):
    assert max(path.stat().st_size for path in written(huge)) < 30_000_000


def test_all_files_together_are_within_gitlabs_limit(huge):
    assert sum(path.stat().st_size for path in written(huge)) < 100_000_000


def test_failures_that_do_not_fit_are_counted_in_a_case_that_fails(huge):
    cases = shown(huge)
    note = cases.pop("opgate::(left out)")
    assert note.failed
    assert f"of which {13_700 - len(cases)} failed" in note.message


def test_passes_are_left_out_before_any_failure(project, monkeypatch):
    monkeypatch.setattr(services, "MAX_CASES", 2)
    services.write_for_services([report(project, *map(PASS.format, range(3)), FAILURE.format(1, ""))], project.out)
    outcomes = {test: each.outcome for test, each in shown(project.out).items()}
    assert outcomes == {"suite.c::fail1": "failed", "suite.c::pass0": "passed", "opgate::(left out)": "skipped"}


def test_a_long_text_keeps_its_start_and_its_end(project):
    services.write_for_services([report(project, FAILURE.format(1, f"start{'x' * 100_000}end"))], project.out)
    assert shown(project.out)["suite.c::fail1"].detail.replace("x", "") == "start [...] end"


def test_real_reports_keep_their_failures_and_to_jenkins_schema(project, samples):
    paths = sorted(samples.glob("junit/*.xml"))
    assert paths
    for path in paths:
        original = Report(path)
        has_failures = any(each.failed for each in original) or original.hidden > 0
        services.write_for_services([path], project.out)
        assert any(each.failed for each in shown(project.out).values()) == has_failures, path.name
        assert refused_by_jenkins(project.out / "ci-junit-1.xml") == [], path.name
