"""Attempts of one test count once, and no failure is folded away. The reports are synthetic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opgate.junit.merge import merge
from opgate.junit.read import Report

ENDINGS = {"passed": "", "failed": "<failure/>", "error": "<error/>", "skipped": "<skipped/>"}


def case(name, inside=""):
    return f'<testcase classname="m" name="{name}">{inside}</testcase>'


def write(folder, cases, tests, suite="pytest"):
    path = folder / "report.xml"
    path.write_text(f'<testsuites><testsuite name="{suite}" tests="{tests}">{"".join(cases)}</testsuite></testsuites>')
    return path


def outcomes(path):
    return sorted((result.test, result.outcome, bool(result.evidence.flaky)) for result in Report(path))


@given(tests=st.lists(st.tuples(st.sampled_from(list(ENDINGS)), st.integers(0, 3)), max_size=6), draw=st.randoms())
def test_a_test_counts_once_with_its_last_outcome_however_attempts_interleave(tmp_path_factory, tests, draw):
    folder = tmp_path_factory.getbasetemp()
    queues = []
    expected = []
    for number, (outcome, reruns) in enumerate(tests):
        queues.append([case(number)] * reruns + [case(number, ENDINGS[outcome])])
        expected.append((f"m::{number}", outcome, outcome == "passed" and reruns > 0))
    cases = []
    while any(queues):
        queue = draw.choice([queue for queue in queues if queue])
        cases.append(queue.pop(0))
    path = write(folder, cases, len(tests))
    merge([path], folder / "merged.xml")
    assert outcomes(path) == expected
    assert outcomes(folder / "merged.xml") == expected


@given(endings=st.lists(st.sampled_from(list(ENDINGS)), max_size=6), header=st.integers(0, 7))
def test_no_failure_is_lost_among_cases_that_share_a_name(tmp_path_factory, endings, header):
    path = write(tmp_path_factory.getbasetemp(), [case("same", ENDINGS[ending]) for ending in endings], header)
    assert sum(result.failed for result in Report(path)) == endings.count("failed") + endings.count("error")


@pytest.mark.parametrize("suite", ["pytest", "jest"])
def test_cases_that_the_header_counts_are_separate_tests(tmp_path, suite):
    path = write(tmp_path, [case("same")] * 2, 2, suite)
    assert outcomes(path) == [("m::same", "passed", False)] * 2


@pytest.mark.parametrize(("suite", "header"), [("renamed", 1), ("pytest", 5)], ids=["another name", "subtests"])
def test_attempts_are_found_under_other_headers(tmp_path, suite, header):
    path = write(tmp_path, [case("a")] * 2, header, suite)
    assert outcomes(path) == [("m::a", "passed", True)]


def test_a_skip_is_not_folded_into_a_pass(tmp_path):
    path = write(tmp_path, [case("a", "<skipped/>"), case("a")], 1)
    assert [result.outcome for result in Report(path)] == ["skipped", "passed"]


@pytest.mark.parametrize(("tests", "log_size"), [(4000, 300), (3, 1_500_000)], ids=["many tests", "long logs"])
def test_attempts_are_folded_across_the_blocks_of_a_large_report(tmp_path, tests, log_size):
    log = f"<system-out>{'x' * log_size}</system-out>"
    cases = []
    for number in range(tests):
        cases += [case(number, log), case(number, log), case(number, "<failure/>")]
    totals = merge([write(tmp_path, cases, tests)], tmp_path / "merged.xml")
    assert totals.passed == 0
    assert totals.failed == tests


@pytest.mark.parametrize("suite", ["pytest", "renamed"])
def test_a_flake_is_seen_however_far_apart_its_attempts_lie(tmp_path, suite):
    others = [case(number, f"<system-out>{'x' * 500_000}</system-out>") for number in range(12)]
    path = write(tmp_path, [case("wobbly"), *others, case("wobbly")], 13, suite)
    assert [test for test, _, is_flaky in outcomes(path) if is_flaky] == ["m::wobbly"]


def test_a_flake_is_seen_when_subtests_make_the_header_equal_the_cases(tmp_path):
    path = write(tmp_path, [case("wobbly"), case("wobbly"), case("with_subtest")], 3)
    assert outcomes(path) == [("m::with_subtest", "passed", False), ("m::wobbly", "passed", True)]


@pytest.mark.parametrize("names", ["aabb", "abac"], ids=["on each worker", "collected twice"])
def test_a_test_that_pytest_was_asked_to_run_twice_is_no_flake(tmp_path, names):
    assert not any(is_flaky for _, _, is_flaky in outcomes(write(tmp_path, map(case, names), 4)))


def test_the_merged_file_keeps_the_log_of_an_attempt(tmp_path):
    path = write(tmp_path, [case("a", "<system-out>first try</system-out>"), case("a")], 1)
    merge([path], tmp_path / "merged.xml")
    assert "first try" in (tmp_path / "merged.xml").read_text()


def test_the_gate_notes_a_pass_on_a_rerun_as_flaky(project):
    write(project.path, [case("wobbly"), case("wobbly"), case("steady")], 2)
    assert project.opgate("gate", "report.xml", "--json").named("flaky") == {"wobbly"}
