"""Collects the tolerances that a run really used, so that the run can serve as a baseline."""

from collections import Counter, defaultdict
from functools import lru_cache

from opgate.model import Cell, Outcome, Result
from opgate.model.tolerances import spell


@lru_cache(maxsize=4096)
def _pair(atol: str, rtol: str) -> dict[str, str]:
    """Return a test's tolerances. Most tests have the same, and so share one dictionary."""
    return {"atol": atol, "rtol": rtol}


class UsedTolerances:
    """The tolerances of catalog cases by cell, and those of other tests by test."""

    def __init__(self) -> None:
        self._by_subject: dict[str, dict[str, str]] = {}
        self._relative: dict[Cell, Counter[float]] = defaultdict(Counter)
        self._steps: dict[Cell, Counter[float]] = defaultdict(Counter)

    def add(self, result: Result, backend: str) -> None:
        """Take the tolerances of one result."""
        evidence = result.evidence
        if result.aim and evidence.tolerance is not None:
            self._relative[result.aim][float(evidence.tolerance)] += 1
            self._steps[result.aim][float(evidence.steps or 0)] += 1
        elif evidence.atol and result.outcome is Outcome.PASSED:  # a test that failed did not get to all its checks
            self._by_subject[f"{backend} {result.test}"] = _pair(evidence.atol, evidence.rtol)

    def by_subject(self) -> dict[str, dict[str, str]]:
        """Return the tolerances as gate.json holds them."""
        for cell in sorted(self._relative):  # in place: there may be a million tests
            self._by_subject[str(cell)] = {"tolerance": spell(self._relative[cell]), "steps": spell(self._steps[cell])}
        return self._by_subject
