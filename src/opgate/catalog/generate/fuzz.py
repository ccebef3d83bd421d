"""Seeded random samples, from the same domain as the classes of `samples: deep`.

The default seed is the date in UTC, so that each night is new and its shards agree. The session's manifest holds the
seed, and `--resume` and `--last-failed` keep it.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.domain import Shape
from opgate.catalog.entry import Generated, Input, Sample, shape_of
from opgate.catalog.generate import attributes, shapes
from opgate.catalog.generate.base import as_drawn, bounds_of, derived, holding, is_valid, within

TRIES = 20
SIZES = (1, 1, 2, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 67)
MAX_ELEMENTS = 600
MAX_RANK = 5
MAX_EXPONENT = 4
"""The first input is scaled by a power of two between this and its opposite."""


def random_sample(base: Case, number: int, seed: int) -> Sample:
    """Return a valid sample with random shapes, attributes and values, as far as the op's domain lets them vary."""
    random = np.random.RandomState(
        zlib.crc32(f"{base.op.name} {base.dtype} {base.sample.name} {number} {seed}".encode())
    )
    plain = replace(derived(base, f"fuzz{number}", Generated.LAYOUT), seed=seed)
    broadcasts = shapes.can_broadcast(base)
    for _ in range(TRIES):
        case = replace(base, sample=replace(plain, inputs=tuple(_random_shapes(base, broadcasts, random))))
        case = replace(case, sample=case.sample.given(**attributes.drawn(case, random)))
        is_small = all(np.prod(shape_of(spec)) <= MAX_ELEMENTS for spec in case.sample.inputs)
        if is_small and (not case.has_computed_inputs or is_valid(case)):  # a packer may refuse a shape
            case = _scaled(case, 2.0 ** random.randint(-MAX_EXPONENT, MAX_EXPONENT + 1))
            if is_valid(case):
                return case.sample
    return plain if is_valid(replace(base, sample=plain)) else replace(plain, inputs=tuple(as_drawn(base)))


def _random_shapes(base: Case, broadcasts: bool, random: np.random.RandomState) -> Sequence[Input]:
    if not shapes.takes_any_shape(base):
        sizes = sorted({size for spec in base.sample.inputs for size in shape_of(spec)})
        new_sizes = {size: int(random.choice(SIZES)) for size in sizes if random.rand() < 0.7}
        return shapes.resized(base, new_sizes) or base.sample.inputs
    shape = tuple(int(size) for size in random.choice(SIZES, random.randint(1, MAX_RANK + 1)))
    if not broadcasts:
        return shapes.in_shape(base, shape)
    return shapes.broadcast(base, _broadcastable(shape, random), _broadcastable(shape, random))


def _broadcastable(shape: Shape, random: np.random.RandomState) -> Shape:
    """Return the shape itself half of the time, and otherwise its end, with some sizes of 1."""
    if random.rand() < 0.5:
        return shape
    return tuple(1 if random.rand() < 0.3 else size for size in shape[random.randint(len(shape)) :])


def _scaled(case: Case, factor: float) -> Case:
    """Return the case with its first input scaled, if that is a float and stays in its domain."""
    bounds = bounds_of(case, 0) if case.inputs and case.inputs[0].dtype.is_float else None
    if bounds is None or not within(case.values[0] * factor, bounds):
        return case
    first, *others = case.sample.inputs
    inputs = (holding(first, np.asarray(case.values[0] * factor)), *others)
    return replace(case, sample=replace(case.sample, inputs=inputs, generated=Generated.VALUES))
