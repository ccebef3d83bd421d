"""A random op moves its generator on."""

from collections.abc import Iterator, Sequence
from typing import Any

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import arrays_given, right_outputs
from opgate.engine.errors import SkipCaseError
from opgate.engine.mode import Observable
from opgate.engine.script import literal
from opgate.engine.source import definitions

DRAWS = 8
"""If so many seeds give different results, then so many draws in a row are not all alike by chance."""
MESSAGE = "every call draws the same numbers"


def distinct_draws(steps: Any, arrays: list[Any], seed_each: bool) -> int:
    """Return how many different results some calls give: after one seed, or after a seed for each."""
    results = set()
    for number in range(DRAWS):
        if seed_each or number == 0:
            steps.seed(number + 1)
        outputs = steps.apply([steps.upload(array.copy()) for array in arrays])
        results.add(tuple(steps.download(output).tobytes() for output in outputs))
    return len(results)


class Generator(Check):
    """Only a result that depends on the seed must change: dropout with a rate of 0 does not."""

    needs = (Observable.RERUNS,)
    is_in_every_script = True

    def applies(self, run: Run) -> bool:
        return run.case.call.traits.random

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        right_outputs(run, run.case.mode)
        steps = run.case.mode.prepare(run.case.call).steps()
        if distinct_draws(steps, arrays_given(run), seed_each=False) > 1:
            return
        by_seed = distinct_draws(steps, arrays_given(run), seed_each=True)
        has_its_own_seed = by_seed == 1 and run.case.call.traits.follows_seed
        if by_seed < DRAWS and not has_its_own_seed:
            raise SkipCaseError("the result hardly depends on the seed")
        yield Mismatch("random output: repeats", MESSAGE)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield definitions(distinct_draws)
        yield f"assert distinct_draws(steps, {literal(arrays_given(run))}, seed_each=False) > 1, {MESSAGE!r}"
