"""Counts a report's cases, and the failures that only its headers admit."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from lxml import etree
from lxml.etree import _Element

from opgate.junit.counting import OUTCOME_TAGS, Totals, declared, outcome_of
from opgate.junit.parse import pieces
from opgate.model import Outcome

_COUNT = etree.XPath("count(descendant::testcase)")
_ODD_CASES = etree.XPath("descendant::testcase[@status or @result or not(@name)]")
_TELLING = (*OUTCOME_TAGS, "flakyFailure", "flakyError")


@dataclass
class Counts:
    """Of one suite."""

    totals: Totals = field(default_factory=Totals)
    shown: int = 0
    """The failures that its cases and inner suites account for."""
    hidden: int = 0


@dataclass
class Piece:
    suite: _Element
    holder: _Element
    counts: Counts
    """The suite's, so far."""
    notable: dict[_Element, tuple[Outcome, _Element | None]]
    """The outcome, and the child that decides it, of all but the cases that plainly passed. With suite-level faults."""
    plain: int


def scan(path: Path) -> Iterator[Piece]:
    opened: dict[_Element | None, Counts] = defaultdict(Counts)
    for suite, holder in pieces(path):
        counts = opened[suite]
        parents = (child.getparent() for child in holder.iter(*_TELLING))
        cases = [*(each for each in parents if each is not None and each.tag == "testcase"), *_ODD_CASES(holder)]
        notable = {case: outcome_of(case) for case in cases}
        plain = int(_COUNT(holder)) - len(notable)
        notable |= {each: (OUTCOME_TAGS[str(each.tag)], each) for each in holder.iterchildren("error", "failure")}
        counts.totals.add(Outcome.PASSED, plain)
        for case, (outcome, _) in notable.items():
            counts.totals.add(outcome)
            if outcome is Outcome.FAILED or outcome is Outcome.ERROR:
                counts.shown += max(sum(child.tag in ("failure", "error") for child in case), 1)
        if holder is suite:
            counts.hidden = max(declared(suite, "failures") + declared(suite, "errors") - counts.shown, 0)
            opened[next(suite.iterancestors("testsuite", "testsuites"), None)].shown += counts.shown + counts.hidden
            del opened[suite]
        yield Piece(suite, holder, counts, notable, plain)
