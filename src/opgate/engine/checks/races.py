"""A few hundred calls agree, on an input that is large enough to be split among threads."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opgate.engine.call import Call
from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import agreeing_with, as_tensors, first_wrong, may_reuse_inputs, right_outputs
from opgate.engine.errors import SkipCaseError
from opgate.engine.mode import Observable
from opgate.engine.script import operand_literal, output_values
from opgate.engine.source import definitions, helpers_of

CALLS = 256
MIN_CALLS = 16
LONG = 4099
CPU_SECONDS = 0.5
"""A slow kernel stops after `MIN_CALLS` once it has taken so long."""


def unlike_the_first(steps: Any, arrays: list[Any], may_reuse: bool, seconds: float) -> Iterator[list[Any]]:
    """Make the call many times. Yield the first outputs, and then all that have other bits."""
    deadline = time.process_time() + seconds
    tensors = first = None
    for number in range(CALLS):
        if number >= MIN_CALLS and time.process_time() > deadline:
            return
        if tensors is None or not may_reuse:
            tensors = [steps.upload(array.copy()) for array in arrays]
        outputs = [steps.download(output) for output in steps.apply(tensors)]
        bits = [output.tobytes() for output in outputs]
        if bits != first:
            yield [np.array(output) for output in outputs]
        first = bits if first is None else first


class Races(Check):
    """Atomic sums add up in any order, so the calls are held to the tolerance and not to equal bits."""

    needs = (Observable.DEVICE,)
    is_in_every_script = True

    def applies(self, run: Run) -> bool:
        return not run.case.call.traits.random

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        right_outputs(run, run.case.mode)
        refusals = []
        calls = _large_calls(run)
        for call in calls:
            arrays = [operand.storage() for operand in call.given]
            steps = run.case.mode.prepare(call).steps()
            results = unlike_the_first(steps, arrays, may_reuse_inputs(run), CPU_SECONDS / len(calls))
            try:
                first = as_tensors(next(results))
            except Exception as error:
                refusals.append(type(error).__name__)
                continue
            for later in results:
                mismatch = first_wrong(run, agreeing_with(run, first), as_tensors(later))
                if mismatch:
                    yield mismatch.when("in some calls", "of many equal calls, one differs from the first", call)
                    return
        if len(refusals) == len(calls):
            raise SkipCaseError(f"the larger input is refused with {refusals[0]}")

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        for call in [mismatch.variant for mismatch in mismatches] or _large_calls(run):
            yield from self._lines(run, call, mismatches)

    def _lines(self, run: Run, call: Call, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield from helpers_of(call.given)
        yield run.case.mode.prepare(call).steps_script()
        yield definitions(unlike_the_first)
        yield f"arrays = [{', '.join(operand_literal(operand, stored=True) for operand in call.given)}]"
        yield f"first, *others = unlike_the_first(steps, arrays, {may_reuse_inputs(run)}, 600)"
        yield "for other in others:"
        for position in [mismatch.output or 0 for mismatch in mismatches] or [0]:
            expected = run.reference.outputs[position]
            values = output_values(position, expected)
            relative = run.reference.tolerance.relative(expected.dtype)
            yield f"    right, actual = (np.asarray({values}, float) for got in (first, other))"
            options = f"rtol={relative:.2g}, atol={relative:.2g} * np.nanmean(np.abs(right)), equal_nan=True"
            yield f'    assert np.allclose(actual, right, {options}), "result {position} differs from call to call"'


def _large_calls(run: Run) -> list[Call]:
    """Return a call that is large in every axis, and some with one long axis: a row, or indices that collide."""
    enlarged = run.case.enlarged()
    axes = [] if enlarged and run.case.call.traits.pointwise else run.case.axes()
    long_cases = [axis.at(LONG) for axis in axes if axis.is_last or enlarged is None]
    calls = [enlarged, *(case.call for case in long_cases if case)]
    return [call for call in calls if call] or [run.case.call]
