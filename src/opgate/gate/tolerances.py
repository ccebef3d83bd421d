"""Collects the tolerances that a run really used, so that the run can serve as a baseline.

gate.json holds them by subject, of which there are three sorts:

- A cell of the catalog, with its `tolerance` and `steps`.
- `BACKEND SUITE::FILE::* SESSION`, with the names of the file's tests under each `ATOL|RTOL|CHECKS` that they share.
- `BACKEND TEST`, with `atol` and `rtol`, for a result of format 1, whose other checks were not watched.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from opgate.model import Cell, Outcome, Result
from opgate.model.tolerances import spell

FILE_MARK = "::* "


class WatchedTest(NamedTuple):
    """What gate.json holds about a passing test whose checks were watched."""

    backend: str
    test: str
    atol: str
    rtol: str
    checks: str


@lru_cache(maxsize=4096)
def _pair(atol: str, rtol: str) -> dict[str, str]:
    """Return a test's tolerances. Most tests have the same, and so share one dictionary."""
    return {"atol": atol, "rtol": rtol}


class UsedTolerances:
    """The tolerances of catalog cases by cell, and those of other tests by file."""

    def __init__(self) -> None:
        self._by_subject: dict[str, dict[str, str]] = {}
        self._by_file: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        self._relative: dict[Cell, dict[float, int]] = defaultdict(lambda: defaultdict(int))
        self._steps: dict[Cell, dict[float, int]] = defaultdict(lambda: defaultdict(int))

    def add(self, result: Result, backend: str, session: str = "") -> None:
        """Take the tolerances of one result. A test may run in several sessions, with other tolerances in each."""
        evidence = result.evidence
        if result.aim and evidence.tolerance is not None:
            self._relative[result.aim][float(evidence.tolerance)] += 1
            self._steps[result.aim][float(evidence.steps or 0)] += 1
        elif result.outcome is not Outcome.PASSED:
            return  # a test that failed did not get to all its checks
        elif evidence.checks:
            suite, _, rest = result.test.partition("::")
            file, _, name = rest.partition("::")
            subject = f"{backend} {suite}::{file}{FILE_MARK}{session}"
            self._by_file[subject][f"{evidence.atol}|{evidence.rtol}|{evidence.checks}"].append(name)
        elif evidence.atol:
            self._by_subject[f"{backend} {result.test}"] = _pair(evidence.atol, evidence.rtol)

    def by_subject(self) -> dict[str, dict[str, str]]:
        """Return the tolerances as gate.json holds them."""
        for cell in sorted(self._relative):  # in place: there may be a million tests
            self._by_subject[str(cell)] = {"tolerance": spell(self._relative[cell]), "steps": spell(self._steps[cell])}
        for subject, groups in self._by_file.items():
            self._by_subject[subject] = {shared: "\n".join(sorted(names)) for shared, names in groups.items()}
        return self._by_subject


def watched_tests(subject: str, groups: Mapping[str, str]) -> Iterator[WatchedTest]:
    """Yield the tests of a subject that is a file."""
    backend, _, file = subject.partition(FILE_MARK)[0].partition(" ")
    for shared, names in groups.items():
        atol, _, rest = shared.partition("|")
        rtol, _, checks = rest.partition("|")
        for name in names.split("\n"):
            yield WatchedTest(backend, f"{file}::{name}", atol, rtol, checks)


def in_format_1(tolerances: Mapping[str, dict[str, str]], wanted: set[str]) -> dict[str, dict[str, str]]:
    """Return the wanted subjects as format 1 has them: cells, and tests with only `atol` and `rtol`."""
    found = {subject: tolerances[subject] for subject in wanted & tolerances.keys()}
    if not any(" " in subject for subject in wanted):
        return found
    for subject, groups in tolerances.items():
        if FILE_MARK in subject:
            for watched in watched_tests(subject, groups):
                test_subject = f"{watched.backend} {watched.test}"
                if test_subject in wanted:
                    found[test_subject] = _pair(watched.atol, watched.rtol)
    return found
