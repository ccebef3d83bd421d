"""Finds the cases that never started, which GoogleTest and dry runs write as passes or as skips.

GoogleTest writes the tests after a failed `SetUpTestSuite`, a skipped one and `--gtest_fail_fast` alike, so all of
these are unchecked. Only a command suite's exit status of 0 shows that the set-up skipped. `GTEST_SKIP` in a test is an
ordinary skip.
"""

import re

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import FAILURE_TAGS, is_from_pytest
from opgate.junit.status import has_result, mark_unchecked

NEVER_STARTED = "the test never started: a set-up failed or skipped, or the run stopped at an earlier failure"
ONLY_LISTED = "the test was listed and not run, as in a dry run"

_OLD_CASES = etree.XPath("testcase/@timestamp[starts-with(., '19')]/..")
_LISTED_CASES = etree.XPath("testcase[@line and not(@status or @time or @classname or *)]")
_NAMELESS_CASES = etree.XPath("testcase[@name = '' and @classname = '']")
_SKIPS = etree.XPath("testcase[@result = 'skipped' and @line]/skipped")
_TIMESTAMPS = etree.XPath("ancestor-or-self::*/@timestamp | testcase/@timestamp", smart_strings=False)
# The start of the Unix clock, in any time zone.
_EPOCH = re.compile(r"(1970-01-01|1969-12-31)([T ]\d\d:\d\d:[03]0([.,]0*)?)? ?(Z|UTC|[+-][\d:]+)?")
_NO_TIME = re.compile(r"[0.,]*s?")


def mark_unstarted(suite: _Element, holder: _Element) -> None:
    """Mark as unchecked each case in `holder` that never started, although it was to run."""
    for case in _only_listed(suite, holder):
        mark_unchecked(case, ONLY_LISTED)
    is_googletest = suite.getroottree().getroot().get("name") == "AllTests"
    unstarted = _never_timed(suite, holder)
    if is_googletest:
        unstarted += _skipped_from_outside(suite, holder)
        for case in _NAMELESS_CASES(holder):  # from 1.16 on, a suite's own failure; two suites' must not share an id
            case.set("classname", suite.get("name", ""))
            case.set("name", "(set-up or tear-down)")
    for case in dict.fromkeys(unstarted):
        mark_unchecked(case, NEVER_STARTED)


def _only_listed(suite: _Element, holder: _Element) -> list[_Element]:
    """Return the cases that `--gtest_list_tests` wrote, or pytest's `--setup-plan` or `--setup-only`."""
    if is_from_pytest(suite) and suite.get("tests") == "0":
        return [case for case in holder.iterchildren("testcase") if case.get("name") and not has_result(case)]
    root = suite.getroottree().getroot()
    if root.get("name") != "AllTests" or root.get("failures") is not None:
        return []
    return list(_LISTED_CASES(holder))


def _never_timed(suite: _Element, holder: _Element) -> list[_Element]:
    """Return the cases that began in 1970 and took no time. A test that skips itself has a true start."""
    cases = [case for case in _OLD_CASES(holder) if _looks_unstarted(case)]
    if not cases or _has_fixed_clock(suite):
        return []
    for stamp in [*_TIMESTAMPS(suite), *_TIMESTAMPS(holder)]:
        if stamp and not _EPOCH.fullmatch(stamp):
            return cases
    # A tool that joins GoogleTest's reports may drop the root's timestamp, which is the only true one.
    return [case for case in cases if case.get("status") == "run" and case.get("result") in ("completed", "skipped")]


def _skipped_from_outside(suite: _Element, holder: _Element) -> list[_Element]:
    """Return the cases without a true start whose skip has no words, and names the line that defines the test."""
    cases = []
    for skip in _SKIPS(holder):
        case = skip.getparent()
        has_true_start = case.get("timestamp") and not _has_fixed_clock(suite)
        is_at_definition = skip.get("message", "").strip() == f"{case.get('file')}:{case.get('line')}"
        if is_at_definition and not has_true_start:
            cases.append(case)
    return cases


def _has_fixed_clock(suite: _Element) -> bool:
    """Return whether all times are in 1970 on purpose, to make the report reproducible."""
    root = suite.getroottree().getroot()
    return root.tag == "testsuites" and bool(_EPOCH.fullmatch(root.get("timestamp", "")))


def _looks_unstarted(case: _Element) -> bool:
    if not _EPOCH.fullmatch(case.get("timestamp", "")):
        return False
    if not _NO_TIME.fullmatch(case.get("time", "")):
        return False
    if case.get("status") == "run" and case.get("result") == "skipped":
        return all(child.tag not in FAILURE_TAGS for child in case)
    return not has_result(case)
