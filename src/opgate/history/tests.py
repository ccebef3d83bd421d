"""What became of single tests in each run, and since when each has failed."""

import sqlite3
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec

from opgate.gate.verdict import Since
from opgate.history.runs import Run, runs_of
from opgate.history.test_sets import DAMAGED, bits_of, numbers_in, unpacked
from opgate.model import UsageError


@dataclass(frozen=True)
class Outcomes:
    """The sets of one backend's tests that passed and that failed in one run."""

    number: int
    run: Run
    backend: str
    conditions: tuple[str, ...]
    """The commit, the uncommitted changes, the pipeline, the build and the kinds of device."""
    knows_source: bool
    """Other tools' reports do not say what they tested, and schema 1 did not store uncommitted changes."""
    passed: int
    failed: int
    packed_versions: bytes | None

    @cached_property
    def test_versions(self) -> dict[str, str]:
        """Return what tells two versions of a test apart, by `file_of`."""
        if not self.packed_versions:
            return {}
        try:
            return msgspec.json.decode(zlib.decompress(self.packed_versions), type=dict[str, str])
        except (zlib.error, ValueError):
            raise UsageError(DAMAGED) from None


class FailedTest(NamedTuple):
    """A test, and how it has failed."""

    session: str
    test: str
    failure: str


def file_of(test: str) -> str:
    """Return the suite and the file in the id of a test or a job."""
    return "::".join(test.split("::")[:2]).partition("@")[0]


def outcomes_of(database: sqlite3.Connection) -> Iterator[Outcomes]:
    """Yield the outcomes of each backend in each run, oldest first."""
    runs = runs_of(database)
    query = """
        SELECT run, name, origin, build, devices, passed, failed, test_versions
        FROM backends JOIN runs ON run = number ORDER BY time, number
    """
    for number, backend, origin, build, devices, passed, failed, versions in database.execute(query):
        run = runs[number]
        conditions = (run.commit, origin, build, devices)
        knows_source = bool(backend and origin and run.commit.strip())
        yield Outcomes(number, run, backend, conditions, knows_source, unpacked(passed), unpacked(failed), versions)


def _numbers(database: sqlite3.Connection, failures: Collection[FailedTest]) -> dict[FailedTest, int]:
    numbers = {}
    for failure in failures:
        for (number,) in database.execute("SELECT number FROM tests WHERE (session, name) = (?, ?)", failure[:2]):
            numbers[failure] = number
    return numbers


def last_passed(database: sqlite3.Connection, failures: Collection[FailedTest]) -> dict[FailedTest, Since]:
    """Return the last run in which each test passed, and did not also fail."""
    numbers = _numbers(database, failures)
    wanted = bits_of(numbers.values())
    passes = [(outcomes.run, outcomes.passed & ~outcomes.failed & wanted) for outcomes in outcomes_of(database)]
    runs: dict[int, Since] = {}
    for run, passed in reversed(passes):
        runs |= dict.fromkeys(numbers_in(passed & wanted), Since(run.time, run.commit, run.id))
        wanted &= ~passed
    return {failure: runs[number] for failure, number in numbers.items() if number in runs}


def failing_since(database: sqlite3.Connection, failures: Collection[FailedTest]) -> dict[FailedTest, Since]:
    """Return the run in which each failure first came, of those since which its test has never passed."""
    numbers = _numbers(database, failures)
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
