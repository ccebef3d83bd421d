"""Adds a judged run to the history."""

import hashlib
import sqlite3
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from opgate.gate.outcomes import FOREIGN, foreign_key, split_key, without_round
from opgate.gate.verdict import BackendReport, Judgement
from opgate.history.database import opened
from opgate.history.test_sets import bits_of, packed, unpacked
from opgate.history.tests import file_of
from opgate.model import FindingKind
from opgate.model.secrets import own_secrets, redact
from opgate.results.packed import unpack

_OF_FAILED_TESTS = (
    FindingKind.FAILURE,
    FindingKind.FALLBACK,
    FindingKind.NEW_FAILURE,
    FindingKind.OLD_FAILURE,
    FindingKind.FLAKY,
)


class Added(NamedTuple):
    """The id that a run has in the history, and whether the history lacked the run."""

    id: str
    is_new: bool


class _Failure(NamedTuple):
    test: str
    cell: str
    failure: str
    card: str
    error: float | None


def why_no_night(judgement: Judgement) -> str:
    """Return what shows that a run is a pull request's, or nothing."""
    if judgement.changed_since:
        return "--changed selected its tests"
    if judgement.pull_request is None and judgement.baseline:
        return "it has a baseline, and its format does not say whether it was a night's"
    return judgement.pull_request or ""


def add_run(path: Path, judgement: Judgement, written: str, checksums: str = "") -> Added:
    """Add a run unless it is there.

    If its format holds no time, it is dated as `written`. It is known by its sessions' `checksums`, or by that time.
    """
    reports = judgement.reports
    time = judgement.time or (reports.time if reports else written)
    origin = judgement.origin or (reports.checkout if reports else None)
    outcomes_id = _outcomes_id(judgement)
    run_id = outcomes_id
    if reports or not judgement.time:  # two nights may well have equal outcomes
        run_id = _digest([outcomes_id, reports.digest if reports else "", checksums or time])
    with opened(path, writing=True) as database:
        # In schema 1, every run had the id of its outcomes.
        query = "SELECT id FROM runs WHERE id = ? OR (id, time) = (?, ?)"
        for (known_id,) in database.execute(query, (run_id, outcomes_id, time)):
            return Added(known_id, is_new=False)
        commit = origin.commit if origin else ""
        row = (run_id, time, commit, judgement.verdict, judgement.scope, _digest(origin))
        run = database.execute("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
        assert run
        _add_cells(database, run, judgement)
        _add_tests(database, run, judgement)
        if judgement.time:
            _drop_parts(database, run)
    return Added(run_id, is_new=True)


def _drop_parts(database: sqlite3.Connection, run: int) -> None:
    """Remove what earlier gates stored of this very run, while it lacked a shard or a session."""
    query = (
        "SELECT number FROM runs WHERE (time, origin, scope) = (SELECT time, origin, scope FROM runs WHERE number = ?)"
    )
    whole = _tests_of(database, run)
    for (other,) in database.execute(query, (run,)).fetchall():
        part = _tests_of(database, other)
        if part != whole and part | whole == whole:
            for table in ("backends", "states", "occurrences", "rounds", "speeds", "passes"):
                database.execute(f"DELETE FROM {table} WHERE run = ?", (other,))
            database.execute("DELETE FROM runs WHERE number = ?", (other,))


def _tests_of(database: sqlite3.Connection, run: int) -> int:
    """Return the set of the tests that passed or failed in a run."""
    tests = 0
    for passed, failed in database.execute("SELECT passed, failed FROM backends WHERE run = ?", (run,)):
        tests |= unpacked(passed) | unpacked(failed)
    return tests


def _outcomes_id(judgement: Judgement) -> str:
    """Return an id that is the same whenever the same results are judged, whatever the waivers are by then."""
    builds = {name: report.build for name, report in judgement.backends.items() if report.build}
    states = [(cell.backend, cell.op, cell.dtype, cell.state) for cell in judgement.cells]
    failures = {backend: sorted(tests) if judgement.reports else tests for backend, tests in judgement.failures.items()}
    return _digest([judgement.time, judgement.origin, builds, judgement.totals, states, failures])


def _digest(facts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(facts, order="deterministic")).hexdigest()[:12]


def _add_cells(database: sqlite3.Connection, run: int, judgement: Judgement) -> None:
    names = [str(cell.cell) for cell in judgement.cells] + [speed.cell for speed in judgement.speed]
    database.executemany("INSERT OR IGNORE INTO cells VALUES (NULL, ?)", zip(names))
    numbers = dict(database.execute("SELECT name, number FROM cells"))
    states = [(numbers[str(cell.cell)], run, cell.state, cell.accuracy) for cell in judgement.cells]
    database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?, ?, ?)", states)
    for speed in judgement.speed:
        row = (numbers[speed.cell], redact(speed.test), run, speed.ratio, speed.low, speed.high, redact(speed.against))
        database.execute("INSERT OR IGNORE INTO speeds VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def _add_tests(database: sqlite3.Connection, run: int, judgement: Judgement) -> None:
    failures: dict[str, list[_Failure]] = defaultdict(list)
    for session, failure in _failures(judgement):
        failures[session].append(failure)
    passed: dict[str, list[int]] = defaultdict(list)
    failed: dict[str, list[int]] = defaultdict(list)
    passed_on: dict[str, list[int]] = defaultdict(list)
    for session in dict.fromkeys([*judgement.passed, *failures]):
        backend = _backend_of(session, judgement)
        passing = _passing_tests(judgement, session)
        numbers = _test_numbers(database, session, passing.union(failure.test for failure in failures[session]))
        passed[backend] += [numbers[test] for test in passing]
        for card, tests in _passing_by_card(judgement, session, passing).items():
            passed_on[card] += [numbers[test] for test in tests & passing]
        for repeat in judgement.repeats:
            if repeat.session == session and repeat.failed and repeat.test in numbers:
                counts = (numbers[repeat.test], run, repeat.runs - repeat.failed, repeat.failed)
                database.execute("INSERT OR IGNORE INTO rounds VALUES (?, ?, ?, ?)", counts)
        for failure in failures[session]:
            failed[backend].append(numbers[failure.test])
            _add_occurrence(database, run, numbers[failure.test], backend, failure)

    for card, tests_on_card in passed_on.items():
        database.execute("INSERT INTO passes VALUES (?, ?, ?)", (run, card, packed(bits_of(tests_on_card))))
    for name in dict.fromkeys([*judgement.backends, *passed]):
        report = judgement.backends.get(name, BackendReport())
        if report.build or name in passed:
            build = (report.build.version, report.build.id) if report.build else ("", "")
            devices = ", ".join(sorted({f"{device.model} ({device.arch})" for device in report.devices}))
            figures = (report.claimed, report.proven, report.failed + report.fallback, report.coverage)
            outcomes = (packed(bits_of(passed[name])), packed(bits_of(failed[name])))
            row = (run, name, *build, devices, *figures, *outcomes, _test_versions(judgement, name))
            database.execute("INSERT INTO backends VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def _backend_of(session: str, judgement: Judgement) -> str:
    """Return the backend after which a session is named."""
    return max((name for name in judgement.backends if session.startswith(f"{name}_")), key=len, default=FOREIGN)


def _passing_tests(judgement: Judgement, session: str) -> set[str]:
    tests = unpack(judgement.passed.get(session, b""))
    if session == FOREIGN:
        # Reports that disagree may be those of two cards. Only a pass on a retry, which has no signature, is a flip.
        return tests.difference((judgement.signatures or {}).get(session, ()))
    return {_in_first_round(test, session, judgement) for test in tests}


def _passing_by_card(judgement: Judgement, session: str, passing: set[str]) -> dict[str, set[str]]:
    if session == FOREIGN:
        return {_host(judgement): passing} if _host(judgement) else {}
    entered = judgement.entered.get(session)
    return {card: unpack(tests) for card, tests in entered.passed_on.items()} if entered else {}


def _host(judgement: Judgement) -> str:
    """Return the host that other tools' reports name. It stands for their card."""
    return judgement.reports.host if judgement.reports else ""


def _in_first_round(test: str, session: str, judgement: Judgement) -> str:
    return without_round(test, session) if judgement.format < 3 else test


def _test_versions(judgement: Judgement, backend: str) -> bytes:
    """Return a digest of each test file of a backend, and for each timed test the build that it was compared with."""
    versions = {speed.test: speed.against for speed in judgement.speed if speed.cell.startswith(f"{backend}/")}
    for session, entered in judgement.entered.items():
        if _backend_of(session, judgement) == backend:
            versions |= {job: file.digest for job, file in entered.files.items()}
    masked = {file_of(redact(name)): redact(version) for name, version in versions.items()}
    return zlib.compress(msgspec.json.encode(masked))


def _test_numbers(database: sqlite3.Connection, session: str, keys: Collection[str]) -> dict[str, int]:
    """Return the number of each test of a session. Another tool's test is stored with its suite as its session."""
    may_hold_secret = own_secrets().may_be_in("\n".join(keys))  # an earlier release did not mask other tools' ids
    tests = {}
    for key in keys:
        masked = redact(key) if may_hold_secret else key
        name, suite = split_key(masked) if session == FOREIGN else (masked, session)
        tests[key] = (suite, name)
    if session == FOREIGN:
        _give_suites(database, set(tests.values()))
    database.executemany("INSERT OR IGNORE INTO tests (session, name) VALUES (?, ?)", sorted(tests.values()))
    numbers = {}
    for suite in {suite for suite, _ in tests.values()}:
        for name, number in database.execute("SELECT name, number FROM tests WHERE session = ?", (suite,)):
            numbers[suite, name] = number
    return {key: numbers[test] for key, test in tests.items()}


def _give_suites(database: sqlite3.Connection, tests: Collection[tuple[str, str]]) -> None:
    """Let a test go on with the past that schema 1 has under its name, if no other suite has a test of that name."""
    lacking = {name for (name,) in database.execute("SELECT name FROM tests WHERE session = '' AND lacks_suite")}
    counts = Counter(name for _, name in tests if name in lacking)
    query = "UPDATE OR IGNORE tests SET session = ?, lacks_suite = 0 WHERE session = '' AND name = ?"
    database.executemany(query, [(suite, name) for suite, name in tests if counts[name] == 1])


def _add_occurrence(database: sqlite3.Connection, run: int, test: int, backend: str, failure: _Failure) -> None:
    fault = (test, backend, failure.cell, redact(failure.failure))
    database.execute("INSERT OR IGNORE INTO faults VALUES (NULL, ?, ?, ?, ?)", fault)
    query = "SELECT number FROM faults WHERE (test, backend, cell, failure) = (?, ?, ?, ?)"
    [(number,)] = database.execute(query, fault)
    row = (number, run, redact(failure.card), failure.error)
    database.execute("INSERT OR IGNORE INTO occurrences VALUES (?, ?, ?, ?)", row)


def _failures(judgement: Judgement) -> Iterator[tuple[str, _Failure]]:
    """Yield each failed try with its session. Findings know its cell and its card; only `signatures` is never cut."""
    known = set()
    for finding in judgement.findings:
        if finding.test and (finding.failure or finding.kind in _OF_FAILED_TESTS):
            session = finding.session
            test = foreign_key(_in_first_round(finding.name, session, judgement), finding.suite)
            card = _host(judgement) if session == FOREIGN else finding.card
            known.add((session, test))
            yield session, _Failure(test, finding.cell, str(finding.failure or ""), card, finding.error)
    for session, tests in (judgement.signatures or {}).items():
        for test, signatures in tests.items():
            if (session, test) not in known:
                failure = signatures[0] if signatures and judgement.format > 1 else ""
                error = max(judgement.errors.get(session, {}).get(test, {}).values(), default=None)
                yield session, _Failure(test, "", failure, "", error)
