"""Gives the engine the axes along which a catalog sample may grow."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from opgate.catalog import Case as DrawnSample
from opgate.catalog.axes import Axes, Places
from opgate.catalog.entry import Generated, shape_of
from opgate.catalog.generate.shapes import in_shape
from opgate.catalog.usable import is_usable
from opgate.engine.call import Operand, Shape
from opgate.engine.case import Axis, Case
from opgate.engine.reference import Expected, Reference
from opgate.engine.tensors import Array, Part
from opgate.engine.tolerance import Allowance

PERIOD = 251
"""A pointwise op's inputs repeat so many values, so that its reference runs once for all lengths."""
MAX_WIDTH = 1 << 14
"""Beyond this length, a pointwise op gets one row."""
MakeCase = Callable[[DrawnSample], Case]


def can_grow(drawn: DrawnSample) -> bool:
    """Return whether a sample may have an axis to grow. This draws nothing."""
    op = drawn.op
    has_length = any(length > 1 for spec in drawn.sample.inputs for length in shape_of(spec))
    traits = op.all_traits
    return op.domain is not None and not traits.random and not traits.about_layout and has_length


def axes_of(axes: Axes, make: MakeCase, gradient: bool) -> Iterator[Axis]:
    """Yield a sample's axes. A pointwise op has a last one and a first one, whatever its sample's shape."""
    if axes.base.op.pointwise and (flat := _pointwise_axes(axes.base, make)):
        yield from flat
        return
    for axis in axes.free:
        position, dimension = min(axis)
        # Along an axis of length 1, many a gradient is zero but for rounding.
        at = partial(_case_at, axes, axis, make, may_be_single=not gradient)
        name = f"axis {dimension} of input {position}"
        narrow_at = partial(at, rows=1) if axes.is_even(axis) else _never
        yield Axis(name, axes.is_last(axis), partial(at, rows=2), narrow_at)

    def all_inner_at(length: int) -> Case | None:
        resized = axes.all_inner_at(length)
        return make(resized) if resized else None

    yield Axis("each inner axis", True, all_inner_at, _never)


def _never(length: int) -> None:
    return None


def _case_at(axes: Axes, axis: Places, make: MakeCase, length: int, rows: int, may_be_single: bool) -> Case | None:
    resized = axes.at(axis, length, rows, may_be_single)
    return make(resized) if resized else None


def _pointwise_axes(drawn: DrawnSample, make: MakeCase) -> list[Axis]:
    def flat_at(length: int) -> Case | None:
        inputs = tuple(in_shape(drawn, (length,)))
        flat = replace(drawn, sample=replace(drawn.sample.edge(), inputs=inputs, generated=Generated.SIZE))
        return make(flat) if is_usable(flat) else None

    block = flat_at(PERIOD)
    if block is None or block.rough_reference is None:
        return []
    block = replace(block, reference=cache(block.reference), rough_reference=cache(block.rough_reference))

    def at(length: int, order: int) -> Case | None:
        if length == 0 and order == 1:  # a batch may be empty, and no layer is
            return None
        return _repeated(block, (2 if length <= MAX_WIDTH else 1, length)[::order])

    last = Axis("the last axis", True, partial(at, order=1), flat_at)
    return [last, Axis("the first axis", False, partial(at, order=-1), _never)]


def _repeated(block: Case, shape: Shape) -> Case:
    def filled(operands: Sequence[Operand]) -> list[Operand]:
        return [replace(operand, shape=shape) for operand in operands]

    def reference(of_block: Reference) -> Reference:
        return Reference([_repeated_output(output, shape) for output in of_block.outputs], of_block.tolerance)

    call = block.call
    large = replace(
        call,
        shapes=[shape] * len(call.shapes),
        draw_operands=lambda: filled(call.operands),
        draw_grad_outputs=lambda: dict(zip(call.grad_outputs, filled([*call.grad_outputs.values()]), strict=True)),
    )
    return replace(
        block,
        call=large,
        reference=lambda: reference(block.reference()),
        rough_reference=lambda: reference(block.cheapest_reference()),
    )


def _repeated_output(expected: Expected, shape: Shape) -> Expected:
    def filled(values: Array) -> Array:
        return np.resize(values, shape)

    def allowance(part: Part) -> Allowance:
        small = expected.allowance(None)
        optional = (small.spread, small.free, small.steps)
        spread, free, steps = (None if values is None else filled(values) for values in optional)
        return Allowance(filled(small.magnitude), spread, free, [*map(filled, small.others)], steps=steps).of_part(part)

    return replace(expected, values=filled(expected.values), allowance=allowance)
