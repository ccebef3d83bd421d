"""Collects the tolerances that a run really used, so that it can serve as a baseline."""

import contextlib
from collections import Counter, defaultdict
from functools import lru_cache

from opgate.model import Cell, Outcome, Result
from opgate.model.tolerances import spell


@lru_cache(maxsize=4096)
def _pair(atol: str, rtol: str) -> dict[str, str]:
    """Most tests have the same tolerances, and so share one dictionary."""
    return {"atol": atol, "rtol": rtol}


class UsedTolerances:
    def __init__(self) -> None:
        self._of_tests: dict[str, dict[str, str]] = {}
        self._of_cells: dict[Cell, dict[str, Counter[float]]] = defaultdict(lambda: defaultdict(Counter))

    def add(self, result: Result, backend: str) -> None:
        if result.aim and "tolerance" in result.notes:
            for key in ("tolerance", "steps"):
                with contextlib.suppress(ValueError):
                    self._of_cells[result.aim][key][float(result.notes.get(key, 0))] += 1
        elif "atol" in result.notes and result.outcome is Outcome.PASSED:  # one that failed did not get to them all
            self._of_tests[f"{backend} {result.test}"] = _pair(result.notes["atol"], result.notes.get("rtol", ""))

    def by_subject(self) -> dict[str, dict[str, str]]:
        spelt = {str(cell): {key: spell(each[key]) for key in each} for cell, each in sorted(self._of_cells.items())}
        self._of_tests |= spelt  # in place: there may be a million
        return self._of_tests
