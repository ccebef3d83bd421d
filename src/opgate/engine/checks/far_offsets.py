"""The result is right when an input lies further into its buffer than a 32-bit index reaches.

On a host, Paddle's gradients lack the memory for this check.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import (
    arrays_given,
    assertions,
    on_another_path,
    right_outputs,
    unless_refused,
    wrong_again,
)
from opgate.engine.checks.sizes import unless_refused_size
from opgate.engine.errors import SkipCaseError
from opgate.engine.memory import at_most, without_host_poison
from opgate.engine.mode import Observable
from opgate.engine.script import literal
from opgate.engine.source import definitions

FAR = (1 << 31) + (1 << 12)
OFFSET = "at an offset beyond 2^31"
ROWS = "with rows that span 2^31"
MAX_BYTES = 1 << 30
"""Beside the buffer. The host backs only the pages of a buffer that are written."""


def far_away(steps: Any, array: Any, layout: str) -> Any:
    """Return an array on the device, at the end of a huge buffer or with its rows spread over it."""
    buffer = steps.empty(FAR + 2 * array.size, steps.upload(array.copy()))
    strides = [stride // array.itemsize for stride in np.empty_like(array, order="C").strides]
    if layout == OFFSET:
        tensor = steps.view(buffer, list(array.shape), strides, FAR)
        steps.overwrite(tensor, array)
        return tensor
    axis = [length > 1 for length in array.shape].index(True)
    rows = array.reshape(array.shape[axis], -1)
    strides[axis] = -(-FAR // (len(rows) - 1))
    for number, row in enumerate(rows):  # one strided copy might have the fault that is sought
        steps.overwrite(steps.view(buffer, [row.size], [1], number * strides[axis]), row)
    return steps.view(buffer, list(array.shape), strides, 0)


class FarOffsets(Check):
    """Each input and incoming gradient in turn. A card needs room for the whole buffer."""

    needs = (Observable.DEVICE,)
    is_in_every_script = True

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        plain = right_outputs(run, run.case.mode)
        steps = run.case.mode.prepare(run.case.call).steps()
        has_answered = False
        for position, layout in _tried(run):
            circumstance = f"with tensor {position} {layout}"
            arrays = arrays_given(run)
            tensors = [steps.upload(array.copy()) for array in arrays]
            with without_host_poison():
                try:
                    tensors[position] = far_away(steps, arrays[position], layout)
                except Exception as error:
                    why = f"the device gives no buffer of 2^31 elements ({type(error).__name__})"
                    raise SkipCaseError(f"unchecked, for lack of memory: {why}") from None
                try:
                    with at_most(MAX_BYTES):
                        got = [np.array(steps.download(output)) for output in steps.apply(tensors)]
                except Exception as error:
                    found = unless_refused_size(error, circumstance) and next(unless_refused(error), None)
                else:
                    has_answered = True
                    found = wrong_again(run, on_another_path(run.reference), got, plain)
            if found:
                yield found.when(circumstance, circumstance, (position, layout))
                return
        if not has_answered:
            raise SkipCaseError("the kernel refuses every far layout")

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield definitions(far_away)
        yield f"arrays = {literal(arrays_given(run))}"
        yield f"for position, layout in {[mismatch.variant for mismatch in mismatches] or _tried(run)}:"
        yield "    tensors = [steps.upload(array.copy()) for array in arrays]"
        yield "    tensors[position] = far_away(steps, arrays[position], layout)"
        yield "    got = [steps.download(output) for output in steps.apply(tensors)]"
        yield from (f"    {line}" for line in assertions(run, on_another_path(run.reference), mismatches))


def _tried(run: Run) -> list[tuple[int, str]]:
    call = run.case.call
    tried = []
    for position, operand in enumerate(call.given):
        is_dense = position in call.traits.dense and position < len(call.operands)
        if 0 not in operand.shape:
            tried.append((position, OFFSET))
        if 0 not in operand.shape and max(operand.shape, default=1) > 1 and not is_dense:
            tried.append((position, ROWS))
    return tried
