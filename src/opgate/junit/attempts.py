"""Folds the cases that are attempts of one test into the last of them.

pytest's rerun plugins write each failed attempt as a case with no result, which reads as a pass. Only such cases are
folded. A shared name does not show that two cases are one test, so a case that shows a failure always stays.

If two attempts lie more than about 1 MB apart, the test is still flaky, but the totals count each attempt.
"""

from collections import Counter
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import OUTCOME_TAGS, RERUN_TAGS, declared, is_from_pytest
from opgate.junit.parse import count_openings

_COUNT_CASES = etree.XPath("count(testcase)")
_NAMES = etree.XPath("testcase/@name", smart_strings=False)
_UNTOLD = "the report does not say how this attempt failed"

_Test = tuple[str | None, ...]


class AttemptFolder:
    """Folds the attempts in one report."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._large_suites: dict[_Element, set[int]] = {}
        """The open suites that come in several pieces, each with the hashes of the tests that read as passed so far."""

    def fold(self, suite: _Element, holder: _Element) -> None:
        """Move each attempt in `holder` into the next attempt of its test, which `suite` may still hold."""
        if holder is not suite:
            self._large_suites.setdefault(suite, set())
        if self._header_shows_reruns(suite) or (is_from_pytest(suite) and _has_lone_repeat(suite, holder)):
            _fold_attempts(suite, holder)
            if suite in self._large_suites:
                _note_distant_attempts(holder, self._large_suites[suite])
        if holder is suite:
            self._large_suites.pop(suite, None)

    def _header_shows_reruns(self, suite: _Element) -> bool:
        """Return whether a suite's header shows that its cases are not one for each test."""
        tests = declared(suite, "tests")
        is_large = suite in self._large_suites
        cases = self._cases_in_file if is_large else int(_COUNT_CASES(suite))
        if is_from_pytest(suite):
            # Subtests add to pytest's header, which may then be the larger number in spite of reruns.
            return tests != cases
        return 0 < tests < cases and (not is_large or self._has_one_suite)

    @cached_property
    def _cases_in_file(self) -> int:
        return count_openings(self._path, b"<testcase")

    @cached_property
    def _has_one_suite(self) -> bool:
        return count_openings(self._path, b"<testsuite ") == 1


def _test(case: _Element) -> _Test:
    return (case.get("classname"), case.get("name"), case.get("file"), case.get("line"))


def _cases_in_sight(suite: _Element, holder: _Element) -> list[_Element]:
    cases = list(holder.iterchildren("testcase"))
    if holder is not suite:
        finished = suite[:-1]  # the parser may still be inside the last
        cases += [child for child in finished if child.tag == "testcase"]
    return [case for case in cases if case.get("name")]


def _has_lone_repeat(suite: _Element, holder: _Element) -> bool:
    """Return whether a test comes twice in a row, and not because most tests are repeated, as under `--dist each`.

    That shows a rerun even if subtests happen to make the header equal the number of cases.
    """
    names = _NAMES(holder) if holder is suite else _NAMES(holder) + _NAMES(suite)[:1]
    if not any(name == following for name, following in pairwise(names)):
        return False
    tests = [_test(case) for case in _cases_in_sight(suite, holder)]
    times = Counter(tests)
    most_come_once = 2 * list(times.values()).count(1) >= len(times)
    return most_come_once and any(test == following for test, following in pairwise(tests))


def _fold_attempts(suite: _Element, holder: _Element) -> None:
    latest: dict[_Test, _Element] = {}
    for case in _cases_in_sight(suite, holder):
        test = _test(case)
        earlier = latest.get(test)
        latest[test] = case
        if earlier is not None and earlier.getparent() is holder and _is_attempt(earlier, case):
            _keep_as_rerun(earlier, case)
            holder.remove(earlier)


def _note_distant_attempts(holder: _Element, passed: set[int]) -> None:
    """Mark a pass as flaky if an earlier piece held an attempt of its test. That attempt has been counted already."""
    for case in holder.iterchildren("testcase"):
        if case.get("name") and not _result_tags(case):
            test = hash(_test(case))
            if test in passed:
                etree.SubElement(case, "flakyFailure", message=_UNTOLD)
            passed.add(test)


def _result_tags(case: _Element) -> set[str]:
    return {str(child.tag) for child in case if child.tag in OUTCOME_TAGS}


def _is_attempt(earlier: _Element, later: _Element) -> bool:
    """Return whether the earlier of two cases with one name has no result that the later would lose."""
    tags = _result_tags(earlier)
    if tags == {"skipped"}:  # a skipped subtest is written in every attempt
        return "skipped" in _result_tags(later)
    return not tags


def _keep_as_rerun(earlier: _Element, later: _Element) -> None:
    """Keep an attempt and its logs inside the next attempt, as Surefire does."""
    tag = "rerunFailure" if _result_tags(later) else "flakyFailure"
    attempt = earlier.makeelement(tag, message=_UNTOLD)
    for child in list(earlier):
        if child.tag in RERUN_TAGS:
            child.tag = tag
            later.append(child)
        elif child.tag != "skipped":
            attempt.append(child)
    later.append(attempt)
