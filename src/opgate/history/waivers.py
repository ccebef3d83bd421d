"""How old the fault behind each waiver is, and whether it still occurs."""

import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opgate.history.test_sets import bits_of
from opgate.history.tests import outcomes_of
from opgate.model import Cell, Failure, FailureKind
from opgate.model.failure import split_kind
from opgate.pipeline.waiver_index import Subject, WaiverIndex
from opgate.pipeline.waivers import Waiver


@dataclass(frozen=True)
class WaiverAge:
    """When a waiver's fault was seen. The times are None if the history never saw it."""

    waiver: str
    reason: str
    first_seen: str | None
    last_seen: str | None
    passes_since: int
    """The runs since then in which its tests ran and passed."""
    stopped: bool


def waiver_ages(database: sqlite3.Connection, waivers: Sequence[Waiver]) -> list[WaiverAge]:
    """Return the age of each waiver's fault, which may be from before the waiver was written."""
    timeless = [replace(waiver, until=None, build=()) for waiver in waivers]
    index = WaiverIndex(timeless)
    times: dict[int, list[str]] = defaultdict(list)
    tests: dict[int, set[int]] = defaultdict(set)
    query = """
        SELECT test, session, name, backend, cell, failure, first, last
        FROM (SELECT fault, min(time) AS first, max(time) AS last FROM occurrences JOIN runs ON run = number GROUP BY 1)
        JOIN faults ON fault = faults.number JOIN tests ON test = tests.number
    """
    for number, session, test, backend, cell, failure, first, last in database.execute(query):
        for waiver in index.selecting(Subject(backend, "", session, test, Cell.parse(cell) if cell else None)):
            if _covers(waiver, failure):
                times[id(waiver)] += [first, last]
                tests[id(waiver)].add(number)

    all_outcomes = list(outcomes_of(database))
    failing = 0
    for outcomes in all_outcomes:
        failing = failing & ~outcomes.passed | outcomes.failed
    ages = []
    for waiver in timeless:
        seen = times[id(waiver)]
        last = max(seen, default="")
        its_tests = bits_of(tests[id(waiver)])
        passing = {each.run.id for each in all_outcomes if each.run.time > last and each.passed & its_tests}
        stopped = bool(passing) and not its_tests & failing
        ages.append(WaiverAge(str(waiver), waiver.reason, min(seen, default=None), last or None, len(passing), stopped))
    return sorted(ages, key=lambda age: (not age.stopped, age.first_seen is None, age.first_seen or ""))


def _covers(waiver: Waiver, text: str) -> bool:
    """Return whether a waiver is for any part of a stored failure. Format 1 stored none."""
    kind, signature = split_kind(text)
    return not text or any(waiver.covers(part) for part in Failure(kind or FailureKind.ERROR, signature).parts())
