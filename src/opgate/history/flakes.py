"""Finds the tests whose outcome changes while nothing else does."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from opgate.gate.verdict import FlakyTest
from opgate.history.test_sets import numbers_in, unpacked
from opgate.history.tests import Outcomes, file_of, outcomes_of

FLIPS_OF_A_REGRESSION = 2
"""A regression and its fix."""


class _Stretch(NamedTuple):
    """The runs of one test in which all was equal, and its flips among them."""

    runs: list[Outcomes]
    flips: int
    doubtful: bool


def flaky_tests(database: sqlite3.Connection) -> list[FlakyTest]:
    """Return the tests that have flipped, the flakiest first."""
    by_backend: dict[str, list[Outcomes]] = defaultdict(list)
    for outcomes in outcomes_of(database):
        by_backend[outcomes.backend].append(outcomes)
    finder = _FlakeFinder(database)
    tests = []
    for of_backend in by_backend.values():
        for number in numbers_in(_both_passed_and_failed(of_backend)):
            test = finder.flaky_test(number, of_backend)
            if test:
                tests.append(test)
    return sorted(tests, key=lambda test: (test.doubtful, -test.flips, test.passes_since, test.session, test.test))


def _both_passed_and_failed(all_outcomes: Sequence[Outcomes]) -> int:
    """Return the set of the tests that have ended in both ways under equal conditions."""
    passed: dict[object, int] = defaultdict(int)
    failed: dict[object, int] = defaultdict(int)
    both = 0
    for outcomes in all_outcomes:
        passed[outcomes.conditions] |= outcomes.passed
        failed[outcomes.conditions] |= outcomes.failed
        both |= passed[outcomes.conditions] & failed[outcomes.conditions]
    return both


class _FlakeFinder:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._passes_by_card = cache(self._read_passes_by_card)

    def flaky_test(self, number: int, all_outcomes: Sequence[Outcomes]) -> FlakyTest | None:
        """Return what is known of a test of one backend, or None if the test is no flake."""
        [(session, name)] = self._database.execute("SELECT session, name FROM tests WHERE number = ?", (number,))
        if "+fuzz" in name:  # each seed makes it another test
            return None
        bit = 1 << number
        its_runs = [outcomes for outcomes in all_outcomes if outcomes.failed & bit or outcomes.passed & bit]
        query = "SELECT run, passed, failed FROM rounds WHERE test = ?"
        rounds = {run: (passed, failed) for run, passed, failed in self._database.execute(query, (number,))}
        stretches = [stretch for stretch in _stretches(its_runs, name, bit, rounds) if stretch.flips]
        stretches = [stretch for stretch in stretches if not stretch.doubtful] or stretches
        runs = {outcomes.number for stretch in stretches for outcomes in stretch.runs}

        query = "SELECT run, failure, card, error FROM faults JOIN occurrences ON fault = number WHERE test = ?"
        occurrences = [row for run, *row in self._database.execute(query, (number,)) if run in runs]
        cards = Counter(card for _, card, _ in occurrences if card)
        if not stretches or self._cards_disagree(bit, runs, cards, has_rounds=not runs.isdisjoint(rounds)):
            return None
        has_failed = [bool(outcomes.failed & bit) for outcomes in its_runs]
        return FlakyTest(
            test=name,
            flips=sum(stretch.flips for stretch in stretches),
            # The sets count a run under --repeat once.
            runs=len(has_failed) + sum(passed + failed - 1 for passed, failed in rounds.values()),
            failed=sum(has_failed) + sum(failed - 1 for _, failed in rounds.values()),
            passes_since=has_failed[::-1].index(True),
            backend=its_runs[0].backend,
            session=session,
            cards=dict(cards.most_common()),
            failures=sorted({failure for failure, _, _ in occurrences if failure}),
            error=max((error for _, _, error in occurrences if error), default=None),
            doubtful=stretches[0].doubtful,
        )

    def _cards_disagree(self, bit: int, runs: set[int], failures: Counter[str], has_rounds: bool) -> bool:
        """Return whether a test always fails on some cards and always passes on the others."""
        passes = Counter(card for run in runs for card, tests in self._passes_by_card(run) if tests & bit)
        if not passes or not failures or passes.keys() & failures.keys():
            return False
        # Where each run gets a host with a new name, the names explain nothing.
        return has_rounds or max((passes + failures).values()) > 1

    def _read_passes_by_card(self, run: int) -> list[tuple[str, int]]:
        rows = self._database.execute("SELECT card, tests FROM passes WHERE run = ?", (run,))
        return [(card, unpacked(tests)) for card, tests in rows]


def _stretches(runs: Sequence[Outcomes], test: str, bit: int, rounds: dict[int, tuple[int, int]]) -> Iterator[_Stretch]:
    """Yield a test's runs in groups that have the same conditions and the same version of its file."""
    groups: dict[object, list[Outcomes]] = defaultdict(list)
    file = file_of(test)
    for outcomes in runs:
        groups[outcomes.conditions, outcomes.test_versions.get(file)].append(outcomes)
    for group in groups.values():
        within_runs = 0
        between_runs = 0
        passed_last = None
        for outcomes in group:
            passed = bool(outcomes.passed & bit)
            if passed and outcomes.failed & bit:
                # On a retry, or under --repeat. Rounds have no order, so each of the rarer outcome is a flip.
                within_runs += max(min(rounds.get(outcomes.number, (1, 1))), 1)
            elif passed_last not in (None, passed):
                between_runs += 1
            passed_last = passed
        doubtful = not group[0].knows_source and not within_runs and between_runs <= FLIPS_OF_A_REGRESSION
        yield _Stretch(group, within_runs + between_runs, doubtful)
