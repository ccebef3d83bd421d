"""Indices that count from the end of their axis, and indices that repeat hundreds of times."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Input, Sample
from opgate.catalog.generate.base import as_drawn, bounds_of, derived, domain_of, holding, is_valid
from opgate.model import DType

REPEATS = 300
"""More than 8 bits can count, and more than a block of threads."""
MAX_RESULT = 1e9
INDEX_DTYPES = (DType.INT64, DType.INT32)


def from_the_end(base: Case, framework: str) -> Iterator[Sample]:
    """Yield a sample for each input of indices, with every other index negative.

    The length of the indexed axis is the size that leaves the reference's result as it was.
    """
    if framework not in domain_of(base).negative_indices:
        return
    given = as_drawn(base)
    sizes = sorted({size for values in base.values for size in values.shape})
    for position, spec in enumerate(given):
        if spec.dtype not in INDEX_DTYPES:
            continue
        indices = base.values[position]
        every_other = np.arange(indices.size).reshape(indices.shape) % 2 == 0
        for size in sizes:
            negative = holding(spec, indices - size * every_other)
            inputs = [*given[:position], negative, *given[position + 1 :]]
            sample = derived(base, f"negative_index{position}", Generated.LAYOUT, inputs)
            if size > indices.max(initial=0) and _gives_the_same(base, replace(base, sample=sample)):
                yield sample
                break


def heavy_repeats(base: Case) -> Iterator[Sample]:
    """Yield a sample in which each index comes hundreds of times, so that one place gets as many additions."""
    dtype_holds_the_sums = base.dtype.is_float or base.dtype in INDEX_DTYPES
    if not domain_of(base).repeated_indices or not dtype_holds_the_sums:
        return
    samples = (derived(base, "repeated_indices", Generated.LENGTH, inputs) for inputs in _repeated(base))
    case = next(filter(is_valid, (replace(base, sample=sample) for sample in samples)), None)
    if case is None or any((np.abs(output.values) > MAX_RESULT).any() for output in case.expected):
        return
    # Where the repeats change nothing, one write wins, and which one gets the gradient is left open.
    once = replace(base, sample=replace(base.sample, inputs=tuple(_of_one_sign(base))))
    if not _gives_the_same(once, case):
        yield case.sample


def _repeated(base: Case) -> Iterator[list[Input]]:
    """Yield inputs whose indices repeat along one axis. Those that repeat the fewest other inputs too come first."""
    positions = [position for position, spec in enumerate(base.sample.inputs) if spec.dtype in INDEX_DTYPES]
    if not positions:
        return
    ways: list[tuple[int | None, ...]] = []
    for index_axis, length in enumerate(base.shapes[positions[0]]):
        choices = [[None, *(axis for axis, size in enumerate(shape) if size == length)] for shape in base.shapes]
        choices[positions[0]] = [index_axis]
        ways += product(*choices)
    given = _of_one_sign(base)
    for axes in sorted(ways, key=lambda axes: -axes.count(None)):
        inputs = []
        for spec, axis in zip(given, axes, strict=True):
            inputs.append(spec if axis is None else holding(spec, np.repeat(np.asarray(spec.values), REPEATS, axis)))
        yield inputs


def _of_one_sign(base: Case) -> list[Input]:
    """Return inputs whose sums do not cancel."""
    inputs = as_drawn(base)
    for position, values in enumerate(base.values):
        bounds = bounds_of(base, position)
        if bounds and bounds[1] >= -bounds[0]:
            inputs[position] = replace(holding(inputs[position], np.asarray(np.abs(values))), distinct=False)
    return inputs


def _gives_the_same(base: Case, case: Case) -> bool:
    if not is_valid(case):
        return False
    return all(np.array_equal(old.values, new.values) for old, new in zip(base.expected, case.expected, strict=True))
