"""Awkward shapes: long sums, high ranks, and broadcasts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Shape
from opgate.catalog.entry import Generated, Input, Sample, shape_of
from opgate.catalog.generate import attributes
from opgate.catalog.generate.base import bounds_of, derived, domain_of, holding, is_valid, reshaped
from opgate.catalog.samples import OFF_WIDTH

LONG = 5003
"""A running sum of ones stops growing at 256 in bf16, and at 2,048 in fp16."""
LONGEST = 70001
"""More than fp16 can hold."""
RANKS = {"rank1": (3,), "rank5": (2, 3, 2, 2, 3)}
BROADCASTS: dict[str, tuple[Shape, Shape]] = {
    "rank_beside_one": ((4, 2, 3), (1, 3)),
    "rank_beside_inner_one": ((2, 3, 4), (3, 1)),
    "crossed": ((2, 1, 3), (4, 1)),
    "single": ((2, 3, 4), (1, 1)),
    "added_ones": ((1, 1, 3), (3,)),
    "interleaved": ((2, 1, 2, 1, 3), (3, 1, 2, 1)),
}


def takes_any_shape(base: Case) -> bool:
    """Return whether the inputs that have the first one's shape may take any other."""
    return bool(base.sample.inputs) and (base.op.pointwise or domain_of(base).shapes == "any")


def can_broadcast(base: Case) -> bool:
    """Return whether the op is pointwise, and some sample of its entry has inputs of different shapes."""
    if not base.op.pointwise:
        return False
    return any(len(set(map(shape_of, sample.inputs))) > 1 for sample in base.op.samples_for(base.dtype))


def resized(base: Case, sizes: Mapping[int, int]) -> tuple[Input, ...] | None:
    """Return the inputs with each dimension of an old size at its new size, or None if the op does not allow that."""
    if domain_of(base).shapes == "fixed" and not base.op.pointwise:
        return None
    inputs = []
    for spec in base.sample.inputs:
        shape = tuple(sizes.get(size, size) for size in shape_of(spec))
        is_changed = shape != shape_of(spec)
        if is_changed and spec.values is not None and not takes_any_shape(base):
            return None
        inputs.append(reshaped(spec, shape) if is_changed else spec)
    return tuple(inputs)


def in_shape(base: Case, shape: Shape) -> list[Input]:
    """Return the inputs, with those that have the first one's shape in another. A pointwise op's all take it."""
    specs = base.sample.inputs
    return [
        reshaped(spec, shape) if base.op.pointwise or shape_of(spec) == shape_of(specs[0]) else spec for spec in specs
    ]


def broadcast(base: Case, left: Shape, right: Shape) -> list[Input]:
    """Return the inputs, with the last in one shape and the others in another."""
    *others, last = base.sample.inputs
    return [*(reshaped(spec, left) for spec in others), reshaped(last, right)]


def ranks(base: Case) -> Iterator[Sample]:
    """Yield samples of other ranks, each with the corners of the attributes that depend on the shape."""
    if not takes_any_shape(base):
        return
    for name, shape in RANKS.items():
        sample = derived(base, name, Generated.LAYOUT, in_shape(base, shape))
        yield sample
        yield from attributes.by_shape(replace(base, sample=sample))


def broadcasts(base: Case) -> Iterator[Sample]:
    """Yield samples in which each side in turn is broadcast in an awkward way."""
    if not can_broadcast(base):
        return
    for name, (large, small) in BROADCASTS.items():
        yield derived(base, f"broadcast_{name}_right", Generated.LAYOUT, broadcast(base, large, small))
        yield derived(base, f"broadcast_{name}_left", Generated.LAYOUT, broadcast(base, small, large))


def long_sums(base: Case) -> Iterator[Sample]:
    """Yield samples in which one axis at a time is long, and holds values of one sign."""
    if not base.dtype.is_float:
        return
    if base.op.pointwise:
        if can_broadcast(base):  # the gradient of the short side is a sum
            yield derived(base, "long_right", Generated.LENGTH, _positive(base, broadcast(base, (LONG,), (1,))))
            yield derived(base, "long_left", Generated.LENGTH, _positive(base, broadcast(base, (1,), (LONG,))))
        return
    sizes = sorted({size for spec in base.sample.inputs for size in shape_of(spec)})
    for size in sizes:
        if not _grows_linearly(base, size):
            continue
        yield derived(base, f"long{size}", Generated.LENGTH, _positive(base, resized(base, {size: LONG}) or ()))
        longest = _positive(base, resized(base, {size: LONGEST}) or (), equal=True)
        yield derived(base, f"longest{size}", Generated.LENGTH, longest).forward_only()


def _grows_linearly(base: Case, size: int) -> bool:
    """Return whether the dimensions of one size may grow, and no input or output holds two of them."""
    inputs = resized(base, {size: OFF_WIDTH})
    if inputs is None:
        return False
    case = replace(base, sample=replace(base.sample, inputs=inputs))
    return is_valid(case) and all(each.values.shape.count(OFF_WIDTH) < 2 for each in (*case.inputs, *case.expected))


def _positive(base: Case, inputs: Sequence[Input], equal: bool = False) -> list[Input]:
    """Return inputs whose values are all positive, or all 1, where their domain allows."""
    changed = []
    for position, spec in enumerate(inputs):
        bounds = bounds_of(base, position)
        if bounds is None or not bounds[0] <= 0.5 <= 1.5 <= bounds[1]:
            changed.append(spec)
        elif equal and not spec.distinct:
            changed.append(holding(spec, np.broadcast_to(1.0, shape_of(spec))))
        elif spec.values is None:
            changed.append(replace(spec, low=0.5, high=1.5))
        else:
            changed.append(holding(spec, np.abs(np.reshape(spec.values, shape_of(spec)))))
    return changed
