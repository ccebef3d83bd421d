"""Decides whether kernels have become slower.

Two fresh processes, one of each build, share one lease on a card and take turns in changing order. Their quickest times
give one ratio. A time covers the call and the wait for the device, with the inputs already there.

The interval is that of the median ratio. Each ratio comes from new processes, so the interval includes the variation
that the addresses of buffers cause. Pairs are added until the interval is clear of the threshold. Looking after each
pair makes the interval a little optimistic.
"""

import math
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from opgate.model import Cell, Evidence, Failure, FailureKind, Outcome, Result
from opgate.model.speed import Speed
from opgate.run.builds.other_build import is_same_code
from opgate.run.jobs.turns import Sides, Timer

TURNS = 4
"""Of each process of a pair."""
LEAST_PAIRS = 6
"""With fewer, even the least and the greatest ratio are no 95% interval."""
MOST_PAIRS = 18
MISS = 0.05
SAME_BUILD = "both sides load the same build; name another one in `against`"
SLOWER = Failure(FailureKind.SLOWER, "it takes longer than on the other build")


def median_interval(values: list[float]) -> tuple[float, float]:
    """Return a 95% confidence interval of the median, which holds for any distribution."""
    ordered = sorted(values)
    count = len(ordered)
    dropped = 0
    while 2 * sum(math.comb(count, each) for each in range(dropped + 2)) / 2**count <= MISS:
        dropped += 1
    return ordered[dropped], ordered[-1 - dropped]


@dataclass
class Measurement:
    """The ratios of one test, each from a fresh pair of processes."""

    limit: float
    ratios: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)

    @property
    def is_slower(self) -> bool:
        """Return whether the whole interval lies beyond the threshold."""
        return median_interval(self.ratios)[0] > self.limit

    @property
    def is_clear(self) -> bool:
        """Return whether the whole interval lies to one side of the threshold."""
        return self.is_slower or median_interval(self.ratios)[1] <= self.limit

    @property
    def is_finished(self) -> bool:
        """Return whether more pairs are needless, or too many."""
        return len(self.ratios) >= MOST_PAIRS or (len(self.ratios) >= LEAST_PAIRS and self.is_clear)


def compare_speed(sides: Sides, tests: Mapping[str, Cell | None], threshold: float, against: str) -> Iterator[Result]:
    """Yield a result for each test. One that seems slower is measured a second time, which must agree."""
    problems: dict[str, Result] = {}
    first = _measure(sides, list(tests), 1 + threshold, problems, copy=0)
    suspects = [test for test, each in first.items() if each.is_slower]
    # All that one worker forks has the framework at the same addresses, which can cost a kernel a tenth of its speed.
    second = _measure(sides, suspects, 1 + threshold, problems, copy=1)
    for test, aim in tests.items():
        result = problems.get(test) or _result(test, first[test], second.get(test), against)
        yield replace(result, aim=aim)


def _measure(
    sides: Sides, tests: list[str], limit: float, problems: dict[str, Result], copy: int
) -> dict[str, Measurement]:
    """Return the measurement of each test that both builds can run, and add the results of the others to `problems`."""
    measurements = {test: Measurement(limit) for test in tests}
    while pending := [test for test, each in measurements.items() if not each.is_finished]:
        with sides.fresh_pair(copy) as (own, other):
            for test in pending:
                problem = _take_turns(own, other, test, measurements[test], sides.compare_settings)
                if problem:
                    problems[test] = problem
                    del measurements[test]
                if not own.is_alive or not other.is_alive:
                    break
    return measurements


def _take_turns(own: Timer, other: Timer, test: str, measurement: Measurement, may_be_same: bool) -> Result | None:
    """Add one ratio to a measurement, or return the result that says why there is none."""
    times: dict[Timer, list[float]] = {own: [], other: []}
    loaded: dict[Timer, dict[str, list[str]]] = {}
    for turn in range(TURNS):
        # The other build goes first at the very start: what it cannot run either is no news.
        goes_first = turn % 2 == len(measurement.ratios) % 2
        for timer in (other, own) if goes_first else (own, other):
            timed = timer.time(test)
            if timed.problem and timer is other:
                return _not_timed(test, f"the other build cannot run it: {timed.problem.message}")
            if timed.problem and timed.problem.outcome is Outcome.SKIPPED:
                return _not_timed(test, f"the build under test cannot run it: {timed.problem.message}")
            if timed.problem:
                return timed.problem
            times[timer].append(timed.seconds)
            loaded.setdefault(timer, timed.loaded)
    if not may_be_same and is_same_code(loaded[own], loaded[other]):
        return _not_timed(test, SAME_BUILD)
    measurement.ratios.append(min(times[own]) / min(times[other]))
    measurement.seconds.append(min(times[own]))
    return None


def _not_timed(test: str, reason: str) -> Result:
    return Result(test, Outcome.SKIPPED, message=f"it was not timed, since {reason}", evidence=Evidence(method="speed"))


def _result(test: str, first: Measurement, second: Measurement | None, against: str) -> Result:
    """Return the result of a test. Its figures are those of the last measurement, which no luck has selected."""
    last = second or first
    low, high = median_interval(last.ratios)
    speed = Speed(
        statistics.median(last.ratios), low, high, statistics.median(last.seconds), against, not last.is_clear
    )
    message = f"it takes {speed.ratio:.2f} times as long as on {against} (95% interval {low:.2f} to {high:.2f})"
    evidence = Evidence(method="speed", speed=speed)
    if second and second.is_slower:
        message += f", and took {statistics.median(first.ratios):.2f} times as long in a first measurement"
        return Result(test, Outcome.FAILED, message=message, evidence=evidence, failure=SLOWER)
    if speed.is_noisy:
        message += f"; this host is too noisy to tell that from the threshold of {last.limit:.2f}"
        return Result(test, Outcome.SKIPPED, message=message, evidence=evidence)
    return Result(test, Outcome.PASSED, message=message, evidence=evidence)
