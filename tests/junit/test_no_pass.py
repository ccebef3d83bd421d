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


def unchecked(folder, text):
    """Return the tests that leave the run incomplete, which merging must not change."""
    (folder / "report.xml").write_text(text)
    merge([folder / "report.xml"], folder / "merged.xml")
    before, after = (
        [result.test for result in Report(folder / name) if result.evidence.unchecked and result.outcome == "skipped"]
        for name in ("report.xml", "merged.xml")
    )
    assert before == after
    return before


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


def beside_a_pass(attributes, inside="", clock=NOW):
    cases = f'<testcase name="ran" time="0.1"/><testcase name="a" time="0" {attributes}>{inside}</testcase>'
    return f'<testsuites name="AllTests" failures="0" timestamp="{clock}"><testsuite>{cases}</testsuite></testsuites>'


SKIP = 'file="t.cc" line="4" status="run" result="skipped"'
AT_DEFINITION = '<skipped message="t.cc:4&#10;"/>'


@pytest.mark.parametrize(
    "text",
    [
        beside_a_pass(f'{SKIP} timestamp="{EPOCH}"', AT_DEFINITION),
        beside_a_pass(f'status="run" result="skipped" timestamp="{EPOCH}"', AT_DEFINITION),
        beside_a_pass(f'status="run" result="completed" timestamp="{EPOCH}"'),
        beside_a_pass(SKIP, AT_DEFINITION),
        beside_a_pass(f'{SKIP} timestamp="{EPOCH}"', AT_DEFINITION, clock=EPOCH),
    ],
    ids=["SetUpTestSuite", "version 1.11", "global set-up", "no timestamp", "fixed clock"],
)
def test_a_case_that_a_set_up_kept_from_starting_is_unchecked(tmp_path, text):
    assert unchecked(tmp_path, text) == ["a"]


@pytest.mark.parametrize(
    "text",
    [
        beside_a_pass(f'{SKIP} timestamp="{NOW}"', AT_DEFINITION),
        beside_a_pass(f'{SKIP} timestamp="{EPOCH}"', '<skipped message="t.cc:5&#10;no card"/>', clock=EPOCH),
        beside_a_pass(f'status="notrun" result="suppressed" timestamp="{EPOCH}"'),
    ],
    ids=["GTEST_SKIP", "GTEST_SKIP and a fixed clock", "disabled"],
)
def test_a_test_that_skips_itself_or_is_disabled_is_only_skipped(tmp_path, text):
    assert unchecked(tmp_path, text) == []


def test_a_case_that_never_started_leaves_the_gate_incomplete_beside_a_pass(project):
    project.write("report.xml", beside_a_pass(f'{SKIP} timestamp="{EPOCH}"', AT_DEFINITION))
    ran = project.opgate("gate", "report.xml", "--json")
    assert ran.code == 3
    assert ran.named("unchecked") == {"a"}


def test_the_failed_set_ups_of_two_suites_are_two_tests(tmp_path):
    case = '<testcase name="" classname=""><failure/></testcase>'
    suites = f'<testsuite name="A">{case}</testsuite><testsuite name="B">{case}</testsuite>'
    (tmp_path / "report.xml").write_text(f'<testsuites name="AllTests">{suites}</testsuites>')
    assert len({result.test for result in Report(tmp_path / "report.xml")}) == 2


@pytest.mark.parametrize(("tests", "expected"), [(0, ["a"]), (1, [])], ids=["--setup-plan", "a quick test"])
def test_pytests_header_shows_a_dry_run(tmp_path, tests, expected):
    text = f'<testsuite name="pytest" tests="{tests}"><testcase name="a" time="0.000"/></testsuite>'
    assert unchecked(tmp_path, text) == expected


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
        ("<crashed/>", "error"),
        ("<result>FAILED</result>", "failed"),
        ('<status value="timeout"/>', "error"),
        ("<passed>false</passed>", "failed"),
        ("<results><failure/></results>", "failed"),
        ('<step status="failed"/>', "failed"),
        ("<verdict>pass</verdict>", "passed"),
        ("<failures/><attachments><a/></attachments><stderr>error</stderr><warning/>", "passed"),
        ("<system-err>failed</system-err><properties><timeout>30</timeout></properties>", "passed"),
    ],
)
def test_another_element_may_give_a_case_its_outcome(tmp_path, inside, expected):
    assert outcome(tmp_path, f'<testsuite><testcase name="a">{inside}</testcase></testsuite>') == expected


@pytest.mark.parametrize("inside", ["<kaputt/>", "<result>unheard-of</result>", "<defaults/>", "<timeout>30</timeout>"])
def test_a_case_with_an_unknown_element_is_unchecked(tmp_path, inside):
    assert unchecked(tmp_path, f'<testsuite><testcase name="a">{inside}</testcase></testsuite>') == ["a"]


def test_an_unknown_element_changes_nothing_in_a_suite_or_in_a_case_that_says_it_passed(tmp_path):
    case = '<testcase name="a" status="passed"><steps/></testcase>'
    assert outcome(tmp_path, f"<testsuite><defaults/><timeout>30</timeout>{case}</testsuite>") == "passed"


@pytest.mark.parametrize(
    ("status", "inside", "expected"),
    [
        ("failed", "", ["error", "passed"]),
        ("unheard-of", "", ["error", "passed"]),
        ("failed", "<failure/>", ["failed"]),
        ("aborted", "<failure/>", ["error", "failed"]),
        ("skipped", "", ["skipped"]),
        ("skipped", "<failure/>", ["failed"]),
        ("completed", "", ["passed"]),
    ],
)
@pytest.mark.parametrize("tag", ["testsuite", "testsuites"])
def test_the_status_of_a_suite_counts_once_before_and_after_merging(tmp_path, tag, status, inside, expected):
    path = tmp_path / "report.xml"
    path.write_text(f'<{tag} status="{status}"><testsuite><testcase name="a">{inside}</testcase></testsuite></{tag}>')
    merge([path], tmp_path / "merged.xml")
    assert sorted(result.outcome for result in Report(path)) == expected
    assert sorted(result.outcome for result in Report(tmp_path / "merged.xml")) == expected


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
