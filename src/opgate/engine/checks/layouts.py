"""The result is right however one input, or one incoming gradient, lies in memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import (
    agreeing_with,
    arrays_given,
    as_tensors,
    assertions,
    on_another_path,
    right_outputs,
    unless_refused,
    wrong_again,
)
from opgate.engine.errors import SkipCaseError
from opgate.engine.layout import CHANGED, CONSTANT, EXPANDED, LAYOUTS, SHIFTED, expanded, laid_out, strides_in
from opgate.engine.mode import Observable
from opgate.engine.reference import Reference
from opgate.engine.script import literal
from opgate.engine.source import definitions
from opgate.engine.tensors import Array, Tensor


def call_with(steps: Any, arrays: list[Any], position: int, layout: str) -> tuple[list[Any], list[str]]:
    """Make the call with one tensor in a layout. Return the outputs, and what happened to that tensor's memory."""
    tensors = [steps.upload(array.copy()) for array in arrays]
    tensors[position], changes = laid_out(steps, arrays[position], layout)
    return [steps.download(output) for output in steps.apply(tensors)], changes()


class Variant(NamedTuple):
    """One run, and what it must give."""

    position: int
    layout: str
    arrays: list[Array]
    reference: Reference
    dense_outputs: Sequence[Tensor]


class Layouts(Check):
    """A layout that cannot hold the case's values is held against a dense run of the values that it can hold."""

    needs = (Observable.DEVICE,)
    is_in_every_script = True

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        prepared = run.case.mode.prepare(run.case.call)
        has_answered = False
        for variant in _variants(run, right_outputs(run, run.case.mode)):
            name = _name(run, variant.position)
            try:
                got, changes = call_with(prepared.steps(), variant.arrays, variant.position, variant.layout)
            except Exception as error:
                found = list(unless_refused(error))
            else:
                has_answered = True
                found = list(filter(None, [wrong_again(run, variant.reference, got, variant.dense_outputs)]))
                harm = [change for change in changes if change not in _harmless(run, variant.position)]
                found += [Mismatch(change, f"it was {change}") for change in harm]
            for mismatch in found[:1]:
                has_answered = True
                yield mismatch.when(f"with {name} {variant.layout}", f"with {name} {variant.layout}", variant)
        if not has_answered:
            raise SkipCaseError("the kernel refuses every other layout")

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        yield run.case.mode.prepare(run.case.call).steps_script()
        yield definitions(call_with)
        for mismatch in mismatches[:1]:
            variant = mismatch.variant
            yield f"got, changes = call_with(steps, {literal(variant.arrays)}, {variant.position}, {variant.layout!r})"
            yield from assertions(run, variant.reference, [mismatch])
            message = f'f"{_name(run, variant.position)} was {{changes}}"'
            yield f"assert set(changes) <= set({_harmless(run, variant.position)}), {message}"
        if not mismatches:  # it crashed, so no run is safe to make here
            yield f"arrays = {literal(arrays_given(run))}"
            yield f"for position, layout in {_tried(run)}:"
            yield "    print(position, layout, flush=True)"
            yield "    try:\n        call_with(steps, arrays, position, layout)"
            yield "    except Exception as error:\n        print(error)"


def _variants(run: Run, plain: Sequence[Tensor]) -> Iterator[Variant]:
    given = arrays_given(run)
    for position, layout in _tried(run):
        if layout in LAYOUTS:
            yield Variant(position, layout, given, on_another_path(run.reference), plain)
        elif _is_read_only(run, position):
            arrays = list(given)
            arrays[position] = expanded(given[position], layout)
            steps = run.case.mode.prepare(run.case.call).steps()
            with suppress(Exception):  # the op is not defined on these values
                dense = as_tensors(call_with(steps, arrays, position, "dense")[0])
                yield Variant(position, layout, arrays, agreeing_with(run, dense), dense)


def _tried(run: Run) -> list[tuple[int, str]]:
    """Return the position and the layout of each run."""
    call = run.case.call
    tried = []
    for position, operand in enumerate(call.given):
        is_gradient = position >= len(call.operands)
        if position in call.traits.dense and not is_gradient:
            tried += [(position, layout) for layout in SHIFTED]
            continue
        layouts = list(LAYOUTS)
        # Equal rows would make indices collide, and leave the gradient of a maximum open.
        may_repeat = is_gradient or call.traits.pointwise or (operand.dtype.is_float and not call.wanted)
        if may_repeat and run.reference.verify is None:
            layouts += [EXPANDED, CONSTANT] if is_gradient else [EXPANDED]
        tried += [(position, layout) for layout in layouts if strides_in(layout, operand.shape) is not None]
    return tried


def _is_read_only(run: Run, position: int) -> bool:
    """Return whether the plain call leaves an input as it is. Its own case judges whether it should."""
    return run.observation.inputs[position].tobytes() == run.case.call.given[position].storage().tobytes()


def _harmless(run: Run, position: int) -> list[str]:
    return [] if _is_read_only(run, position) else [CHANGED]


def _name(run: Run, position: int) -> str:
    inputs = len(run.case.call.operands)
    return f"input {position}" if position < inputs else f"incoming gradient {position - inputs}"
