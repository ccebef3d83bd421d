"""What became of single tests: which flip, and since when each has failed."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opgate.gate.verdict import Since
from opgate.history.runs import Run, runs_of
from opgate.history.test_sets import bits_of, numbers_in, unpacked


class Outcomes(NamedTuple):
    """The sets of one backend's tests that passed and that failed in one run."""

    run: Run
    backend: str
    build: str
    passed: int
    failed: int


class FailedTest(NamedTuple):
    """A test, and how it has failed."""

    session: str
    test: str
    failure: str


@dataclass(frozen=True)
class FlakyTest:
    """A test whose outcome has changed while the build stayed the same."""

    test: str
    flips: int
    runs: int
    """In which it ran. Each round of --repeat is one."""
    failed: int
    """In so many of those runs."""
    passes_since: int
    """The runs since its last failure. The test has healed when this keeps growing."""
    backend: str
    session: str
    cards: dict[str, int]
    """The number of its failures on each card."""
    failures: list[str]


def outcomes_of(database: sqlite3.Connection) -> Iterator[Outcomes]:
    """Yield the outcomes of each backend in each run, oldest first."""
    runs = runs_of(database)
    query = "SELECT run, name, build, passed, failed FROM backends JOIN runs ON run = number ORDER BY time, number"
    for run, backend, build, passed, failed in database.execute(query):
        yield Outcomes(runs[run], backend, build, unpacked(passed), unpacked(failed))


def flaky_tests(database: sqlite3.Connection) -> list[FlakyTest]:
    """Return the tests that have flipped, the flakiest first."""
    by_backend: dict[str, list[Outcomes]] = defaultdict(list)
    for outcomes in outcomes_of(database):
        by_backend[outcomes.backend].append(outcomes)
    tests = []
    for of_backend in by_backend.values():
        for number, flips in _flips(of_backend).items():
            test = _described(database, number, flips, of_backend)
            if "+fuzz" not in test.test:  # each seed makes it another test
                tests.append(test)
    return sorted(tests, key=lambda test: (-test.flips, test.passes_since, test.session, test.test))


def _flips(all_outcomes: list[Outcomes]) -> Counter[int]:
    """Count how often each test of a backend ended otherwise than when it last ran on that build."""
    flips: Counter[int] = Counter()
    last: dict[str, tuple[int, int]] = {}
    for outcomes in all_outcomes:
        were_passing, were_failing = last.get(outcomes.build, (0, 0))
        both = outcomes.passed & outcomes.failed  # on a retry, or in the rounds of --repeat
        failing = outcomes.failed & ~both
        flips.update(numbers_in(both | (failing & were_passing) | (outcomes.passed & were_failing)))
        ran = outcomes.passed | outcomes.failed
        last[outcomes.build] = (were_passing & ~ran | outcomes.passed, were_failing & ~ran | failing)
    return flips


def _described(database: sqlite3.Connection, number: int, flips: int, all_outcomes: list[Outcomes]) -> FlakyTest:
    bit = 1 << number
    has_failed = [bool(each.failed & bit) for each in all_outcomes if each.failed & bit or each.passed & bit]
    [(session, name)] = database.execute("SELECT session, name FROM tests WHERE number = ?", (number,))
    query = "SELECT failure, card, count(*) FROM faults JOIN occurrences ON fault = number WHERE test = ? GROUP BY 1, 2"
    cards: Counter[str] = Counter()
    failures = set()
    for failure, card, count in database.execute(query, (number,)):
        failures.add(failure)
        if card:
            cards[card] += count
    runs = len(has_failed)
    failed = sum(has_failed)
    # The sets count a run under --repeat once. Its rounds have no order, so each of the rarer outcome is a flip.
    for passes, fails in database.execute("SELECT passed, failed FROM rounds WHERE test = ?", (number,)):
        runs += passes + fails - 1
        failed += fails - 1
        flips += max(min(passes, fails) - 1, 0)
    return FlakyTest(
        test=name,
        flips=flips,
        runs=runs,
        failed=failed,
        passes_since=has_failed[::-1].index(True),
        backend=all_outcomes[0].backend,
        session=session,
        cards=dict(cards.most_common()),
        failures=sorted(filter(None, failures)),
    )


def failing_since(database: sqlite3.Connection, failures: Collection[FailedTest]) -> dict[FailedTest, Since]:
    """Return the run in which each failure first came, of those since which its test has never passed."""
    numbers = {}
    for each in failures:
        for (number,) in database.execute("SELECT number FROM tests WHERE (session, name) = (?, ?)", each[:2]):
            numbers[each] = number
    wanted = bits_of(numbers.values())
    failing = 0
    streak_starts: dict[int, str] = {}
    for outcomes in outcomes_of(database):
        failed = outcomes.failed & wanted
        failing &= ~outcomes.passed
        streak_starts.update(dict.fromkeys(numbers_in(failed & ~failing), outcomes.run.time))
        failing |= failed

    # Format 1 does not say how a test failed.
    query = """
        SELECT min(time), commit_id, id FROM faults JOIN occurrences ON fault = faults.number
        JOIN runs ON run = runs.number WHERE test = ? AND failure IN (?, '') AND time >= ?
    """
    ages = {}
    for each, number in numbers.items():
        if failing >> number & 1:
            [(time, commit, run)] = database.execute(query, (number, each.failure, streak_starts[number]))
            if time:
                ages[each] = Since(time, commit, run)
    return ages
