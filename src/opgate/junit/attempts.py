"""Folds the cases that are attempts of one test into the last of them.

pytest's rerun plugins write each failed attempt as a case with no result, which reads as a pass. Only such cases are
folded. A shared name does not show that two cases are one test, so a case that shows a failure always stays.
"""

from functools import cached_property
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import OUTCOME_TAGS, RERUN_TAGS, declared
from opgate.junit.parse import count_cases

_COUNT_CASES = etree.XPath("count(testcase)")


class AttemptFolder:
    """Folds the attempts in one report."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._large_suites: set[_Element] = set()
        """The open suites that come in several pieces."""

    def fold(self, suite: _Element, holder: _Element) -> None:
        """Move each attempt in `holder` into the next attempt of its test, which `suite` may still hold."""
        if holder is not suite:
            self._large_suites.add(suite)
        if self._has_reruns(suite):
            _fold_attempts(suite, holder)
        if holder is suite:
            self._large_suites.discard(suite)

    def _has_reruns(self, suite: _Element) -> bool:
        """Return whether a suite's header shows that its cases are not one for each test."""
        tests = declared(suite, "tests")
        is_large = suite in self._large_suites
        if _is_from_pytest(suite):
            cases = self._cases_in_file if is_large else int(_COUNT_CASES(suite))
            # Subtests add to pytest's header, which may then be the larger number in spite of reruns.
            return tests != cases
        if is_large or not tests:
            return False
        return tests < int(_COUNT_CASES(suite))

    @cached_property
    def _cases_in_file(self) -> int:
        return count_cases(self._path)


def _is_from_pytest(suite: _Element) -> bool:
    root = suite.getroottree().getroot()
    return suite.get("name") == "pytest" or root.get("name") == "pytest tests"


def _fold_attempts(suite: _Element, holder: _Element) -> None:
    cases = list(holder.iterchildren("testcase"))
    if holder is not suite:
        finished = suite[:-1]  # the parser may still be inside the last
        cases += [child for child in finished if child.tag == "testcase"]

    latest: dict[tuple[str | None, ...], _Element] = {}
    for case in cases:
        name = case.get("name")
        if not name:
            continue
        test = (case.get("classname"), name, case.get("file"), case.get("line"))
        earlier = latest.get(test)
        latest[test] = case
        if earlier is not None and earlier.getparent() is holder and _is_attempt(earlier, case):
            _keep_as_rerun(earlier, case)
            holder.remove(earlier)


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
    attempt = earlier.makeelement(tag, message="the report does not say how this attempt failed")
    for child in list(earlier):
        if child.tag in RERUN_TAGS:
            child.tag = tag
            later.append(child)
        elif child.tag != "skipped":
            attempt.append(child)
    later.append(attempt)
