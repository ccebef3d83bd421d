"""A case that never started, or whose attributes say that it failed, is no pass. The reports are synthetic."""

import pytest
from lxml import etree

from opgate.junit.merge import merge
from opgate.junit.read import Report
from opgate.model import UsageError

NOW = "2026-03-02T10:00:00.000"
EPOCH = "1970-01-01T00:00:00.000"
WORDS = {
    "passed": ["", "run", "completed", "passed", "PASS", "ok", "Success"],
    "failed": ["fail", "failed", "FAILURE", " Failed ", "not ok"],
    "error": ["error", "timeout", "timed_out", "aborted", "cancelled", "crashed", "unheard-of"],
    "skipped": ["skipped", "disabled", "notrun", "NOT_RUN", "suppressed", "pending", "untested"],
}


def outcome(folder, text):
    path = folder / "report.xml"
    path.write_text(text)
    (result,) = Report(path)
    return result.outcome


def googletest(started, root=f'timestamp="{NOW}"', seconds="0", inside=""):
    case = f'<testcase name="a" status="run" result="completed" time="{seconds}" timestamp="{started}">'
    return f"<testsuites {root}><testsuite>{case}{inside}</testcase></testsuite></testsuites>"


@pytest.mark.parametrize("attribute", ["status", "result"])
@pytest.mark.parametrize("expected", WORDS)
def test_a_word_gives_a_case_its_outcome(tmp_path, attribute, expected):
    for word in WORDS[expected]:
        assert outcome(tmp_path, f'<testsuite><testcase name="a" {attribute}="{word}"/></testsuite>') == expected, word


@pytest.mark.parametrize(
    "case",
    [
        '<testcase name="a" status="passed"><failure/></testcase>',
        '<testcase name="a" status="failed"><skipped/></testcase>',
        '<testcase name="a" status="run" result="failed"/>',
        '<testcase name="a" status="skipped" result="failed"/>',
    ],
)
def test_a_failure_wins_where_a_case_contradicts_itself(tmp_path, case):
    assert outcome(tmp_path, f"<testsuite>{case}</testsuite>") == "failed"


def test_the_merged_file_shows_a_failed_status_as_a_failure(tmp_path):
    path = tmp_path / "report.xml"
    path.write_text('<testsuite><testcase name="a" status="failed"/></testsuite>')
    merge([path], tmp_path / "merged.xml")
    assert etree.parse(tmp_path / "merged.xml").find(".//testcase/failure") is not None


@pytest.mark.parametrize("started", [EPOCH, "1970-01-01T05:30:00", "1969-12-31T16:00:00.000", "1970-01-01T00:00:00Z"])
def test_a_case_that_never_started_is_skipped_in_any_time_zone(tmp_path, started):
    assert outcome(tmp_path, googletest(started)) == "skipped"


def test_a_case_that_never_started_is_skipped_without_the_time_of_the_run(tmp_path):
    assert outcome(tmp_path, googletest(EPOCH, root="")) == "skipped"


def test_a_case_that_never_started_keeps_its_failure(tmp_path):
    assert outcome(tmp_path, googletest(EPOCH, inside="<failure/>")) == "failed"


@pytest.mark.parametrize(
    "text",
    [googletest(NOW), googletest(EPOCH, root=f'timestamp="{EPOCH}"'), googletest(EPOCH, seconds="0.2")],
    ids=["quick", "fixed clock", "took time"],
)
def test_a_case_that_ran_passes(tmp_path, text):
    assert outcome(tmp_path, text) == "passed"


def test_a_case_that_was_only_listed_is_skipped(tmp_path):
    suite = '<testsuite name="Gemm" tests="1"><testcase name="Half" file="t.cc" line="6"/></testsuite>'
    assert outcome(tmp_path, f'<testsuites tests="1" name="AllTests">{suite}</testsuites>') == "skipped"


def test_a_report_in_which_nothing_started_is_incomplete(project):
    project.write("report.xml", googletest(EPOCH))
    assert project.opgate("gate", "report.xml").code == 3


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ("<failed/>", "failed"),
        ("<Failure/>", "failed"),
        ("<failed>false</failed>", "passed"),
        ("<aborted/>", "error"),
        ("<ignored/>", "skipped"),
        ("<rerunFailure/>", "failed"),
        ("<rerunError/>", "error"),
        ("<rerunFailure/><skipped/>", "skipped"),
        ("<flakyError/>", "passed"),
        ("<system-err>failed</system-err><properties><timeout>30</timeout></properties>", "passed"),
    ],
)
def test_another_element_may_give_a_case_its_outcome(tmp_path, inside, expected):
    assert outcome(tmp_path, f'<testsuite><testcase name="a">{inside}</testcase></testsuite>') == expected


def test_another_element_may_fail_a_suite(tmp_path):
    assert outcome(tmp_path, "<testsuite><aborted/></testsuite>") == "error"


@pytest.mark.parametrize(
    "inside",
    [
        '<testsuite xmlns="urn:x" failures="1"/>',
        '<testcase name="b"><x:failure xmlns:x="urn:x"/></testcase>',
        '<testsuite xmlns:x="urn:x"><x:testcase name="b"><x:failure/></x:testcase></testsuite>',
    ],
)
def test_a_suite_a_case_or_a_failure_in_a_namespace_is_refused(tmp_path, inside):
    with pytest.raises(UsageError, match="namespace"):
        outcome(tmp_path, f'<testsuites><testsuite><testcase name="a"/></testsuite>{inside}</testsuites>')


@pytest.mark.parametrize(
    ("count", "hidden"), [("1.0", 1), ("+2", 2), ("1e1", 10), ("1,000", 1000), ("0.0", 0), ("", 0)]
)
def test_a_header_admits_failures_however_it_spells_their_number(tmp_path, count, hidden):
    path = tmp_path / "report.xml"
    path.write_text(f'<testsuite failures="{count}"><testcase name="a"/></testsuite>')
    report = Report(path)
    list(report)
    assert report.hidden == hidden
