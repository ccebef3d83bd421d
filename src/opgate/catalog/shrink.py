"""Smaller and plainer forms of a case, to try in its place when it fails."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated
from opgate.catalog.generate.base import bounds_of, holding, is_valid, within
from opgate.engine.tensors import Array


def simpler(case: Case) -> Iterator[Case]:
    """Yield valid cases that are one step simpler, the boldest first. The order is always the same."""
    for candidate in _candidates(case):
        if is_valid(candidate):
            yield candidate


def _candidates(case: Case) -> Iterator[Case]:
    values = case.values
    shapes = {each.shape for spec, each in zip(case.sample.inputs, values, strict=True) if not spec.compute}
    if case.op.pointwise and len(shapes) == 1 and values[0].ndim > 1:
        yield _with_values(case, [each.ravel() for each in values])
    for size in sorted({size for shape in shapes for size in shape if size > 1}, reverse=True):
        half = size // 2
        parts = [(0, 1), (size - 1, size), (0, half), (half, size), (0, size - max(half // 2, 1)), (1, size)]
        for start, stop in list(dict.fromkeys(parts))[: 5 if size > 64 else 6]:
            yield _with_values(case, [_cut(each, size, slice(start, stop)) for each in values])
    for position, old in enumerate(values):
        bounds = bounds_of(case, position)
        for new in _plainer(old) if bounds and old.dtype.kind == "f" else ():
            if bounds and within(new, bounds):
                yield _with_values(case, [*values[:position], new, *values[position + 1 :]], case.sample.tail)
    if case.sample.cotangent is None and case.op.grad:
        yield replace(case, sample=replace(_with_values(case, values, case.sample.tail).sample, cotangent=1))


def _cut(values: Array, size: int, part: slice) -> Array:
    """Return one part of each axis that has a given size."""
    return np.asarray(values[tuple(part if length == size else slice(None) for length in values.shape)])


def _plainer(values: Array) -> Iterator[Array]:
    """Yield ones, and then the values in quarters, which every dtype holds. Each step leads only forwards."""
    ones = np.ones_like(values)
    if np.array_equal(values, ones):
        return
    yield ones
    quarters = np.where(np.abs(values) < 1e15, np.round(values * 4) / 4, values)
    if not np.array_equal(values, quarters, equal_nan=True):
        yield np.asarray(quarters)


def _with_values(case: Case, values: Sequence[Array], tail: int = 0) -> Case:
    """Return the case with other values. It counts as generated, so that a kink or a tie is no failure."""
    inputs = tuple(holding(spec, each) for spec, each in zip(case.sample.inputs, values, strict=True))
    generated = case.sample.generated or Generated.VALUES
    return replace(case, sample=replace(case.sample, inputs=inputs, tail=tail, generated=generated))
