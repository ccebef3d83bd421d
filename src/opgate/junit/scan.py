"""Counts a report's cases, and the failures that only its headers admit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.attempts import AttemptFolder
from opgate.junit.counting import FAILING, FAILURE_TAGS, OUTCOME_TAGS, RERUN_TAGS, Totals, declared, outcome_of
from opgate.junit.elements import read_odd_elements
from opgate.junit.masking import mask_secrets
from opgate.junit.parse import SUITE_TAGS, pieces
from opgate.junit.roots import OWN_ROOTS
from opgate.junit.status import add_suite_fault, apply_status, skip_with_suite
from opgate.junit.unstarted import mark_unstarted
from opgate.model import Outcome

_COUNT_CASES = etree.XPath("count(descendant::testcase)")
_CASES_WITH_STATUS = etree.XPath("descendant::testcase[@status or @result or @outcome]")
_NAMELESS_CASES = etree.XPath("descendant::testcase[not(@name)]")
_COUNT_NAMES = etree.XPath("count(testcase/@name)")
_NOTABLE_TAGS = (*OUTCOME_TAGS, *RERUN_TAGS)

_Outcomes = dict[_Element, tuple[Outcome, _Element | None]]


@dataclass
class Counts:
    """The cases and the failures of one suite."""

    totals: Totals = field(default_factory=Totals)
    shown: int = 0
    """The failures that the suite's cases and inner suites account for."""
    hidden: int = 0
    """The failures that only the suite's header admits."""


@dataclass
class Piece:
    """Some of a suite's cases, with their outcomes."""

    path: Path
    root_name: str
    suite: _Element
    holder: _Element
    """The element that holds the cases. In a suite's last piece, this is the suite itself."""
    counts: Counts
    """The suite's counts so far."""
    notable: _Outcomes
    """The outcome and the deciding child of each case that did not plainly pass, and of each suite-level fault."""
    plain: int
    """The number of cases that plainly passed."""


def scan(path: Path) -> Iterator[Piece]:
    """Yield a JUnit report piece by piece, without secrets. A piece is valid only until the next is asked for."""
    open_suites: dict[_Element | None, Counts] = defaultdict(Counts)
    attempts = AttemptFolder(path)
    for suite, holder in pieces(path):
        counts = open_suites[suite]
        root_name = suite.getroottree().getroot().get("name", "")
        is_foreign = root_name not in OWN_ROOTS
        if is_foreign:
            read_odd_elements(holder)
            for case in _CASES_WITH_STATUS(holder):
                apply_status(case)
            skip_with_suite(suite, holder)
            mark_unstarted(suite, holder)
            attempts.fold(suite, holder)

        cases = int(_COUNT_CASES(holder))
        notable = _notable_cases(holder, cases)
        plain = cases - len(notable)
        for fault in holder.iterchildren(*FAILURE_TAGS):
            notable[fault] = (OUTCOME_TAGS[str(fault.tag)], fault)

        counts.totals.add(Outcome.PASSED, plain)
        for case, (outcome, _) in notable.items():
            counts.totals.add(outcome)
            if outcome in FAILING:  # a header may count each of a case's failures
                counts.shown += len(list(case.iterchildren(*FAILURE_TAGS))) or 1

        is_last_piece = holder is suite
        if is_last_piece:
            in_header = declared(suite, "failures") + declared(suite, "errors")
            counts.hidden = max(in_header - counts.shown, 0)
            suite_fault = add_suite_fault(suite, counts.shown + counts.hidden > 0) if is_foreign else None
            if suite_fault is not None:
                notable[suite_fault] = (Outcome.ERROR, suite_fault)
                counts.totals.add(Outcome.ERROR)
                counts.shown += 1
            outer_suite = next(suite.iterancestors(*SUITE_TAGS), None)
            open_suites[outer_suite].shown += counts.shown + counts.hidden
            del open_suites[suite]
        if is_foreign:  # last, since the outcomes must not depend on what is secret
            mask_secrets(suite, holder)
        yield Piece(path, root_name, suite, holder, counts, notable, plain)


def _notable_cases(holder: _Element, cases: int) -> _Outcomes:
    """Return the outcome of each case that did not plainly pass. libxml2 finds these, so Python visits no others."""
    notable = {}
    for child in holder.iter(*_NOTABLE_TAGS):
        parent = child.getparent()
        if parent is not None and parent.tag == "testcase":
            notable[parent] = outcome_of(parent)
    if _COUNT_NAMES(holder) != cases:  # counting is quicker than searching
        for case in _NAMELESS_CASES(holder):
            notable[case] = outcome_of(case)
    return notable
