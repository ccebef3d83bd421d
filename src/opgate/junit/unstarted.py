"""Finds the cases that never started, which GoogleTest writes as passes."""

import re

from lxml import etree
from lxml.etree import _Element

_OLD_CASES = etree.XPath("testcase/@timestamp[starts-with(., '19')]/..")
_LISTED_CASES = etree.XPath("testcase[@line and not(@status or @time or @classname or *)]")
_TIMESTAMPS = etree.XPath("ancestor-or-self::*/@timestamp | testcase/@timestamp", smart_strings=False)
# The start of the Unix clock, in any time zone.
_EPOCH = re.compile(r"(1970-01-01|1969-12-31)([T ]\d\d:\d\d:[03]0([.,]0*)?)? ?(Z|UTC|[+-][\d:]+)?")
_NO_TIME = re.compile(r"[0.,]*s?")


def skip_unstarted(suite: _Element, holder: _Element) -> None:
    """Mark as skipped each case in `holder` that has no result and never started."""
    for case in [*_only_listed(suite, holder), *_never_timed(suite, holder)]:
        etree.SubElement(case, "skipped", message="the test never started")


def _only_listed(suite: _Element, holder: _Element) -> list[_Element]:
    """Return the cases that `--gtest_list_tests` wrote."""
    root = suite.getroottree().getroot()
    if root.get("name") != "AllTests" or root.get("failures") is not None:
        return []
    return list(_LISTED_CASES(holder))


def _never_timed(suite: _Element, holder: _Element) -> list[_Element]:
    """Return the cases that began in 1970 and took no time, as after a global set-up that skipped or failed."""
    cases = [case for case in _OLD_CASES(holder) if _looks_unstarted(case)]
    if not cases:
        return []
    root = suite.getroottree().getroot()
    if root.tag == "testsuites" and _EPOCH.fullmatch(root.get("timestamp", "")):
        return []  # the clock is fixed, to make the report reproducible
    for stamp in [*_TIMESTAMPS(suite), *_TIMESTAMPS(holder)]:
        if stamp and not _EPOCH.fullmatch(stamp):
            return cases
    # A tool that joins GoogleTest's reports may drop the root's timestamp, which is the only true one.
    return [case for case in cases if case.get("status") == "run" and case.get("result") == "completed"]


def _looks_unstarted(case: _Element) -> bool:
    if not _EPOCH.fullmatch(case.get("timestamp", "")):
        return False
    if not _NO_TIME.fullmatch(case.get("time", "")):
        return False
    return all(child.tag not in ("failure", "error", "skipped") for child in case)
