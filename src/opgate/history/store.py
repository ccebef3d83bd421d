"""Adds a judged run to the history."""

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from opgate.gate.outcomes import FOREIGN, unpack, without_round
from opgate.gate.verdict import BackendReport, Judgement
from opgate.history.database import opened
from opgate.history.test_sets import bits_of, packed
from opgate.model import FindingKind


class _Failure(NamedTuple):
    session: str
    test: str
    cell: str
    failure: str
    card: str


def run_id(judgement: Judgement) -> str:
    """Return an id that is the same whenever the same results are judged, whatever the waivers are by then."""
    builds = {name: report.build for name, report in judgement.backends.items() if report.build}
    states = [(cell.backend, cell.op, cell.dtype, cell.state) for cell in judgement.cells]
    facts = [judgement.time, judgement.origin, builds, judgement.totals, states, judgement.failures]
    return hashlib.sha256(msgspec.json.encode(facts, order="deterministic")).hexdigest()[:12]


def add_run(path: Path, judgement: Judgement, time: str) -> bool:
    """Add a run, and return whether it is new. `time` serves if the judgement has none, as in format 1."""
    with opened(path, writing=True) as database:
        commit = judgement.origin.commit if judgement.origin else ""
        row = (run_id(judgement), judgement.time or time, commit, judgement.verdict, judgement.scope)
        cursor = database.execute("INSERT OR IGNORE INTO runs VALUES (NULL, ?, ?, ?, ?, ?)", row)
        if not cursor.rowcount:
            return False
        assert cursor.lastrowid
        _add_cells(database, cursor.lastrowid, judgement)
        _add_tests(database, cursor.lastrowid, judgement)
    return True


def _add_cells(database: sqlite3.Connection, run: int, judgement: Judgement) -> None:
    names = [str(cell.cell) for cell in judgement.cells] + [speed.cell for speed in judgement.speed]
    database.executemany("INSERT OR IGNORE INTO cells VALUES (NULL, ?)", zip(names))
    numbers = dict(database.execute("SELECT name, number FROM cells"))
    states = [(numbers[str(cell.cell)], run, cell.state) for cell in judgement.cells]
    database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?, ?)", states)
    for each in judgement.speed:
        row = (numbers[each.cell], each.test, run, each.ratio, each.low, each.high, each.against)
        database.execute("INSERT OR IGNORE INTO speeds VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _add_tests(database: sqlite3.Connection, run: int, judgement: Judgement) -> None:
    failures: dict[str, list[_Failure]] = defaultdict(list)
    for each in _failures(judgement):
        failures[each.session].append(each)
    passed: dict[str, list[int]] = defaultdict(list)
    failed: dict[str, list[int]] = defaultdict(list)
    for session in dict.fromkeys([*judgement.passed, *failures]):
        backend = backend_of(session, judgement)
        passing = {without_round(test, session) for test in unpack(judgement.passed.get(session, b""))}
        numbers = _test_numbers(database, session, passing.union(each.test for each in failures[session]))
        passed[backend] += [numbers[test] for test in passing]
        for repeat in judgement.repeats:
            if repeat.session == session and repeat.failed and repeat.test in numbers:
                counts = (numbers[repeat.test], run, repeat.runs - repeat.failed, repeat.failed)
                database.execute("INSERT INTO rounds VALUES (?, ?, ?, ?)", counts)
        for each in failures[session]:
            failed[backend].append(numbers[each.test])
            _add_occurrence(database, run, (numbers[each.test], backend, each.cell, each.failure), each.card)

    for name in dict.fromkeys([*judgement.backends, *passed]):
        report = judgement.backends.get(name, BackendReport())
        if report.build or name in passed:
            build = (report.build.version, report.build.id) if report.build else ("", "")
            devices = ", ".join(sorted({f"{device.model} ({device.arch})" for device in report.devices}))
            figures = (report.claimed, report.proven, report.failed + report.fallback, report.coverage)
            outcomes = (packed(bits_of(passed[name])), packed(bits_of(failed[name])))
            row = (run, name, *build, devices, *figures, *outcomes)
            database.execute("INSERT INTO backends VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def backend_of(session: str, judgement: Judgement) -> str:
    """Return the backend after which a session is named."""
    return max((name for name in judgement.backends if session.startswith(f"{name}_")), key=len, default=FOREIGN)


def _test_numbers(database: sqlite3.Connection, session: str, tests: Iterable[str]) -> dict[str, int]:
    query = "SELECT name, number FROM tests WHERE session = ?"
    numbers = dict(database.execute(query, (session,)))
    new = [(session, test) for test in sorted(set(tests) - numbers.keys())]
    if not new:
        return numbers
    database.executemany("INSERT INTO tests VALUES (NULL, ?, ?)", new)
    return dict(database.execute(query, (session,)))


def _add_occurrence(database: sqlite3.Connection, run: int, fault: tuple[int, str, str, str], card: str) -> None:
    database.execute("INSERT OR IGNORE INTO faults VALUES (NULL, ?, ?, ?, ?)", fault)
    query = "SELECT number FROM faults WHERE (test, backend, cell, failure) = (?, ?, ?, ?)"
    [(number,)] = database.execute(query, fault)
    database.execute("INSERT OR IGNORE INTO occurrences VALUES (?, ?, ?)", (number, run, card))


def _failures(judgement: Judgement) -> Iterator[_Failure]:
    """Yield each failed try of a test. Findings know its cell and its card, and only `signatures` is never cut."""
    known = set()
    for finding in judgement.findings:
        if finding.test and (finding.failure or finding.kind in _OF_FAILED_TESTS):
            test = without_round(finding.test, finding.session)
            known.add((finding.session, test))
            yield _Failure(finding.session, test, finding.cell, str(finding.failure or ""), finding.card)
    for session, tests in (judgement.signatures or {}).items():
        for test, signatures in tests.items():
            if (session, test) not in known:
                yield _Failure(session, test, "", signatures[0] if signatures else "", "")


_OF_FAILED_TESTS = (
    FindingKind.FAILURE,
    FindingKind.FALLBACK,
    FindingKind.NEW_FAILURE,
    FindingKind.OLD_FAILURE,
    FindingKind.FLAKY,
)
