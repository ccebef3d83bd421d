"""How often known faults show in `fuzz` samples. Each seed draws others, so such a fault is known by its cell."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from opgate.gate.verdict import RandomFault
from opgate.model import Cell, Failure, Result
from opgate.model.error_size import rounded_down
from opgate.pipeline.waivers import Waiver

DEFAULT_RATE = 0.1
"""For a waiver that selects only generated samples, and has no `rate`."""
UNLIKELY = 1e-3
"""A count of failures that a known fault reaches in fewer runs than this is another fault."""

_RANDOM = re.compile(r"\+fuzz\d+")


class KnownRate(NamedTuple):
    """The share of a cell's random samples in which a fault is known to show, and what says so."""

    cell: Cell
    rate: float
    waiver: Waiver | None
    """None for the baseline."""
    failure: str = ""


def sample_of(test: str) -> str | None:
    """Return the part of an id that names a random sample in all of its modes, or None for any other test."""
    found = _RANDOM.search(test)
    return test[: found.end()] if found else None


def waived_rate(waiver: Waiver, result: Result) -> float:
    """Return the share of random samples that a waiver accepts. One for ordinary samples too accepts them all."""
    if waiver.rate is not None:
        return waiver.rate
    if waiver.exact or waiver.filter.selects(_RANDOM.sub("", result.name), result.aim):
        return 1
    return DEFAULT_RATE


def likely_rate(fault: RandomFault) -> float:
    """Return the rate of a fault by Laplace's rule, rounded up. Few samples say little, so it leans towards a half."""
    return math.ceil(100 * (fault.failed + 1) / (fault.drawn + 2)) / 100


def is_too_frequent(failed: int, drawn: int, rate: float) -> bool:
    """Return whether so many failures are unlikely for a fault with this rate."""
    if rate >= 1:
        return False
    chance = 0.0
    for count in range(failed, drawn + 1):
        ways = math.log(math.comb(drawn, count))
        chance += math.exp(ways + count * math.log(rate) + (drawn - count) * math.log(1 - rate))
    return chance < UNLIKELY


class RandomSamples:
    """The random samples of one run."""

    def __init__(self) -> None:
        self._drawn: dict[Cell, set[str]] = defaultdict(set)
        self._failed: dict[tuple[Cell, str], set[str]] = defaultdict(set)
        self._errors: dict[tuple[Cell, str], float] = {}
        self._accepted: dict[KnownRate, set[str]] = defaultdict(set)

    def plan(self, tests: Mapping[str, Cell | None]) -> None:
        """Take the planned tests of a session."""
        for test, aim in tests.items():
            sample = sample_of(test)
            if sample and aim:
                self._drawn[aim].add(sample)

    def add_failure(self, result: Result, failure: Failure) -> None:
        """Take a failure, which may be of any test."""
        sample = sample_of(result.test)
        if sample is None or result.aim is None:
            return
        for part in failure.parts():
            key = (result.aim, str(part))
            self._failed[key].add(sample)
            self._errors[key] = max(self._errors.get(key, 0), result.error_size(part) or 0)

    def accept(self, test: str, known: KnownRate) -> None:
        """Note that the failure of a test was accepted as a fault with a known rate."""
        sample = sample_of(test)
        if sample and known.rate < 1:
            self._accepted[known].add(sample)

    def too_frequent(self) -> Iterator[tuple[KnownRate, RandomFault]]:
        """Yield each known rate that this run exceeds by more than chance, with the run's own counts."""
        for known, samples in self._accepted.items():
            fault = self._fault(known.cell, samples)
            if is_too_frequent(fault.failed, fault.drawn, known.rate):
                yield known, fault

    def faults(self) -> dict[str, dict[str, RandomFault]]:
        """Return the counts by cell and failure, as gate.json holds them."""
        faults: dict[str, dict[str, RandomFault]] = defaultdict(dict)
        for (cell, failure), samples in self._failed.items():
            faults[str(cell)][failure] = self._fault(cell, samples, rounded_down(self._errors[cell, failure]) or None)
        return dict(faults)

    def _fault(self, cell: Cell, samples: set[str], error: float | None = None) -> RandomFault:
        return RandomFault(len(samples), len(self._drawn[cell] | samples), error)
