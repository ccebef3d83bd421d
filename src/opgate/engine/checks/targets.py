"""An `out=` or in-place target is filled where it lies, whatever its layout, and nothing around it is written.

An op that writes to an input, such as `rrelu_with_noise`, is not tried in its `out=` form.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import (
    arrays_given,
    assertions,
    on_another_path,
    right_outputs,
    unless_refused,
    wrong_again,
)
from opgate.engine.errors import SkipCaseError
from opgate.engine.layout import CHANGED, LAYOUTS, laid_out, strides_in
from opgate.engine.mode import OUT, Observable
from opgate.engine.script import literal
from opgate.engine.source import definitions


def call_into(steps: Any, arrays: list[Any], layout: str | int) -> tuple[list[Any], list[str]]:
    """Make the call with its targets in a layout, or with the input at a position as its target.

    Return the outputs, and the harm that was done to the targets' memory.
    """
    tensors = [steps.upload(array.copy()) for array in arrays]
    watchers = []

    def place(target: Any, arguments: list[Any]) -> Any:
        if isinstance(layout, int):
            is_given = [argument is tensors[layout] for argument in arguments]
            if not any(is_given) or (target.shape, target.dtype) != (tensors[layout].shape, tensors[layout].dtype):
                return target
            target = arguments[is_given.index(True)] = steps.upload(arrays[layout].copy())
            return target
        try:
            values = steps.download(target)
        except TypeError:  # as for complex32
            raise RuntimeError("no layout can be made of a dtype that NumPy lacks") from None
        tensor, changes = laid_out(steps, values, layout)
        watchers.append(changes)
        return tensor

    got = [steps.download(output) for output in steps.apply(tensors, place)]
    return got, [change for changes in watchers for change in changes() if change != CHANGED]


class Targets(Check):
    """Only a pointwise op must take one of its inputs as its output."""

    needs = (Observable.DEVICE,)
    is_in_every_script = True

    def __init__(self, only: str = "") -> None:
        self._only = only
        """The one layout to try, if not all."""

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        prepared = run.case.mode.prepare(run.case.call)
        plain = right_outputs(run, run.case.mode)
        has_answered = False
        for layout in [self._only] if self._only else _tried(run):
            try:
                got, harm = call_into(prepared.steps(), arrays_given(run), layout)
            except Exception as error:
                found = list(unless_refused(error))
            else:
                has_answered = True
                found = list(filter(None, [wrong_again(run, on_another_path(run.reference), got, plain)]))
                found += [Mismatch(change, f"it was {change}") for change in harm]
            label = f"with input {layout} as the target" if isinstance(layout, int) else f"with the target {layout}"
            for mismatch in found[:1]:
                has_answered = True
                yield mismatch.when(label, label, layout)
        if not has_answered:
            raise SkipCaseError("the kernel refuses every other layout")

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield definitions(call_into)
        yield f"arrays = {literal(arrays_given(run))}"
        for layout in [mismatch.variant for mismatch in mismatches[:1]] or _tried(run):
            yield f"got, harm = call_into(steps, arrays, {layout!r})"
            yield from assertions(run, on_another_path(run.reference), mismatches[:1])
            yield 'assert not harm, f"the target was {harm}"'


def _tried(run: Run) -> list[str | int]:
    call = run.case.call
    shapes = [expected.values.shape for expected in run.reference.outputs]
    tried: list[str | int] = []
    for layout in LAYOUTS:
        if any(strides_in(layout, shape) is not None for shape in shapes):
            tried.append(layout)
    if run.case.mode.name == OUT and call.traits.pointwise and not call.wanted and len(shapes) == 1:
        tried += [position for position, operand in enumerate(call.operands) if operand.shape == shapes[0]]
    return tried
