"""The call leaves its inputs as they were, bit for bit, unless the op writes to them on purpose."""

from collections.abc import Iterator, Sequence

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.mode import Observable
from opgate.engine.tensors import Array, Tensor, spelt


class InputsUnchanged(Check):
    """An op may write to the inputs that its traits name, and to one that it returns from an in-place call."""

    needs = (Observable.INPUTS,)

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        call = run.case.call
        for position in _read_only(run):
            before, after = call.given[position].storage(), run.observation.inputs[position]
            if (before.shape, before.dtype) != (after.shape, after.dtype):
                change = f"it is now {after.dtype}{list(after.shape)}"
            elif before.tobytes() != after.tobytes():
                change = _first_change(before, after)
            else:
                continue
            if not _is_in_place_result(run, position):
                fix = f"if the op writes to it on purpose, give its entry `writes=[{position}]`"
                if position >= len(call.operands):
                    fix = "that input is the gradient that flows in, which other kernels may still read"
                message = f"the call changed input {position}: {change}; {fix}"
                yield Mismatch(f"input {position}: changed", message, input=position)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        positions = [mismatch.input for mismatch in mismatches]
        for position in positions or [each for each in _read_only(run) if each not in run.observation.in_place]:
            message = (
                f'f"the call changed input {position}: it was {{before[{position}]}}, and is {{after[{position}]}}"'
            )
            yield f"assert before[{position}].tobytes() == after[{position}].tobytes(), {message}"


def _read_only(run: Run) -> list[int]:
    call = run.case.call
    return [position for position in range(len(call.given)) if position not in call.traits.writes]


def _is_in_place_result(run: Run, position: int) -> bool:
    observation = run.observation
    if position not in observation.in_place or run.case.call.is_function:
        return False
    after = observation.inputs[position].tobytes()
    return any(output.storage().tobytes() == after for output in observation.outputs)


def _first_change(before: Array, after: Array) -> str:
    old, new = (np.frombuffer(array.tobytes(), np.uint8).reshape(array.size, -1) for array in (before, after))
    changed = np.flatnonzero((old != new).any(1))
    was, now = (Tensor.from_framework(array.ravel()[changed[:1]]).values[0] for array in (before, after))
    place = [int(index) for index in np.unravel_index(changed[0], before.shape)]
    return (
        f"{changed.size} of {before.size} elements differ; the first, at {place}, was {spelt(was)} and is {spelt(now)}"
    )
