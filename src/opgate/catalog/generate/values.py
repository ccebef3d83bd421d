"""Awkward values for an op that is not pointwise. They go into one input at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Sample
from opgate.catalog.generate.base import as_drawn, bounds_of, derived, domain_of, holding, within
from opgate.catalog.generate.shapes import resized
from opgate.catalog.samples import OFF_WIDTH
from opgate.engine.tensors import Array
from opgate.model import DType

MAX_INPUTS = 3
SPECIALS = {"nan": math.nan, "infinite": math.inf, "minus_infinite": -math.inf}
# Powers of two, so that nothing is rounded into a tie. The square of the largest still fits in fp32.
FACTORS = {"tiny": 2.0**-40, "large": 2.0**8, "huge": 2.0**20}
FP16_FACTORS = {"tiny": 2.0**-6, "large": 2.0**3, "huge": 2.0**8}
FP8_FACTORS = {"tiny": 2.0**-6, "large": 2.0**3}
NARROW_FACTORS = {DType.FP16: FP16_FACTORS, DType.FP8_E4M3: FP8_FACTORS, DType.FP8_E5M2: FP8_FACTORS}
OFFSETS = {DType.FP64: 2.0**20, DType.FP32: 2.0**10}
"""A mean so far from zero that the mean of the squares, less the square of the mean, is rounding error."""


def samples(base: Case) -> Iterator[Sample]:
    """Yield the samples of each class of values."""
    varied = [position for position in range(len(base.inputs)) if bounds_of(base, position)]
    if not varied:
        return
    first = varied[0]
    for name, values in _magnitudes(base.values[first], base.inputs[first].dtype):
        yield from with_values(base, name, first, values)
    if not base.inputs[first].dtype.is_float:
        return
    yield from with_values(base, "zero", first, _planted(base.values[first], 0))
    for position in varied[1:MAX_INPUTS]:
        yield from _in_another_input(base, position)
    if not domain_of(base).special:
        return
    for suffix, case in _at_each_width(base, first):
        for name, number in SPECIALS.items():
            yield from with_values(case, f"{name}{suffix}", first, _planted(case.values[first], number))


def _in_another_input(base: Case, position: int) -> Iterator[Sample]:
    """Yield a few of the classes for a weight, a bias or a second operand."""
    values = base.values[position]
    dtype = base.inputs[position].dtype
    if not dtype.is_float:
        return
    large = NARROW_FACTORS.get(dtype, FACTORS)["large"]
    for sample in with_values(base, f"large_input{position}", position, values * large):
        yield sample.forward_only()
    if domain_of(base).special:
        for sample in with_values(base, f"nan_input{position}", position, _planted(values, math.nan)):
            yield sample.forward_only()


def _magnitudes(values: Array, dtype: DType) -> Iterator[tuple[str, Array]]:
    if dtype.is_float:
        for name, factor in NARROW_FACTORS.get(dtype, FACTORS).items():
            yield name, values * factor
        if dtype in OFFSETS:
            yield "offset", values + OFFSETS[dtype]
        return
    limits = np.iinfo(dtype.value)
    yield "extreme_high", values - values.max(initial=0) + limits.max
    if limits.min < 0:
        yield "extreme_low", values - values.min(initial=0) + limits.min + 1
    for float_limit in (2**53, 2**24):
        if float_limit < limits.max:
            yield "extreme_digits", values + float_limit
            return


def _at_each_width(base: Case, position: int) -> Iterator[tuple[str, Case]]:
    """Yield the case as it is, and with its last axis shorter than a vector and longer."""
    yield "", base
    shape = base.values[position].shape
    for suffix, size in (("_short", 3), ("_wide", OFF_WIDTH)):
        inputs = resized(base, {shape[-1]: size}) if shape and shape[-1] != size else None
        if inputs:
            yield suffix, replace(base, sample=replace(base.sample, inputs=inputs))


def _planted(values: Array, number: float) -> Array:
    """Return values with a number in second place and in last, where a vector's body and its tail find it."""
    planted = values.copy()
    if values.size:
        planted.flat[[1 % values.size, -1]] = number
    return planted


def with_values(base: Case, name: str, position: int, values: Array) -> Iterator[Sample]:
    """Yield the sample with other values in one input, if they lie within its bounds."""
    bounds = bounds_of(base, position)
    if bounds and within(values, bounds):
        inputs = as_drawn(base)
        inputs[position] = holding(inputs[position], np.asarray(values))
        if name != "offset":
            inputs[position] = replace(inputs[position], distinct=False)
        sample = derived(base, name, Generated.VALUES, inputs)
        yield sample.forward_only() if name == "huge" else sample  # a gradient may start from the rounded output
