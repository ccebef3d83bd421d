"""A call does not depend on earlier ones, and does not change their results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import (
    are_identical,
    arrays_given,
    as_tensors,
    assertions,
    may_reuse_inputs,
    right_outputs,
    wrong_again,
)
from opgate.engine.errors import NoReferenceError
from opgate.engine.mode import Observable
from opgate.engine.script import literal
from opgate.engine.source import definitions

OTHER = "with other values"
REFILLED = "with other values in the same buffers"
RESTORED = "with the first values again"
LATER = "after a later call"


def call_in_turn(steps: Any, first: list[Any], other: list[Any], may_refill: bool) -> dict[str, list[Any]]:
    """Make the call with two sets of values in turn. Return the outputs of each round."""

    def downloaded(outputs: list[Any]) -> list[Any]:
        return [np.array(steps.download(output)) for output in outputs]

    rounds = {}
    tensors = [steps.upload(array.copy()) for array in first]
    kept = steps.apply(tensors)
    rounds[OTHER] = downloaded(steps.apply([steps.upload(array.copy()) for array in other]))
    rounds[LATER] = downloaded(kept)
    for name, arrays in ((REFILLED, other), (RESTORED, first)):
        if may_refill:
            for tensor, array in zip(tensors, arrays, strict=True):
                steps.overwrite(tensor, array)
        else:
            tensors = [steps.upload(array.copy()) for array in arrays]
        rounds[name] = downloaded(steps.apply(tensors))
    return rounds


class Repeats(Check):
    """Calls with the values A, then B, then B in A's buffers, and then A again. This finds a stale cache."""

    needs = (Observable.RERUNS,)
    is_in_every_script = True

    def __init__(self) -> None:
        self._lacked_values = ""
        """The id of the latest case that could only be called with its own values again."""

    def is_conclusive(self, run: Run) -> bool:
        return self._lacked_values != run.case.id

    def applies(self, run: Run) -> bool:
        return not run.case.call.traits.random

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        plain = right_outputs(run, run.case.mode)
        other = _with_other_values(run)
        self._lacked_values = run.case.id if other is run and run.case.call.shapes else ""
        steps = run.case.mode.prepare(run.case.call).steps()
        rounds = call_in_turn(steps, arrays_given(run), arrays_given(other), may_reuse_inputs(run))
        # The reference of a gradient is costly, so the round in new buffers serves if the values made a difference.
        trusted = as_tensors(rounds[OTHER])
        is_trusted = bool(run.case.call.wanted) and not are_identical(trusted, plain)
        for name, got in rounds.items():
            if name in (LATER, RESTORED):
                mismatch = wrong_again(run, run.reference, got, plain)
            elif is_trusted and are_identical(as_tensors(got), trusted):
                continue
            else:
                try:
                    mismatch = wrong_again(other, other.case.reference(), got, ())
                except NoReferenceError:
                    continue
            if mismatch:
                yield mismatch.when(name, name, name)
                return

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        other = _with_other_values(run)
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield definitions(call_in_turn)
        yield f"first = {literal(arrays_given(run))}\nother = {literal(arrays_given(other))}"
        yield f"rounds = call_in_turn(steps, first, other, {may_reuse_inputs(run) if mismatches else False})"
        for mismatch in mismatches:
            yield f"got = rounds[{mismatch.variant!r}]"
            reference = run.reference if mismatch.variant in (LATER, RESTORED) else other.case.reference()
            yield from assertions(run, reference, [mismatch])


def _with_other_values(run: Run) -> Run:
    """Return a run whose case has other values in the same shapes, or the same values if there can be no others."""
    other = run.case.with_other_values()
    if other is None or [each.shape for each in other.call.given] != [each.shape for each in run.case.call.given]:
        return run
    return replace(run, case=other)
