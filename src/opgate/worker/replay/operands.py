"""The values of a recorded call's tensors: those that were kept, or new ones like them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.engine.bits import stored_as
from opgate.engine.call import Operand
from opgate.engine.tensors import BITS, LARGEST, PARTS, Array, Tensor, seeded
from opgate.model import DType
from opgate.model.trace import Operand as Recorded
from opgate.model.trace import Statistics

BLOCK = 262147
"""A larger tensor repeats this many values. It is a prime, so no two rows are alike."""
ANY_FLOATS = Statistics(0, 1, -3, 3)
SMALL_INTEGERS = Statistics(4, 3, 1, 9)
"""No zeros, which might be divided by."""


def drawn(count: int, mean: float, deviation: float, low: float, high: float, seed: int, bits: int) -> Any:
    """Return numbers like the recorded ones, with so many significant bits, or whole numbers if `bits` is 0."""
    random = np.random.RandomState(seed)
    values = random.normal(mean, deviation, count)
    outside = (values < low) | (values > high)
    values[outside] = random.uniform(low, high, outside.sum())
    step = 2.0 ** (np.frexp(values)[1] - bits) if bits else 1
    return np.rint(values / step) * step


def values_from(elements: Array, operand: Recorded, dtype: DType, with_strides: bool) -> Operand:
    """Return a tensor that has some elements, in row-major order. `with_strides` is as in `values_of`."""
    shape = (span_of(operand),) if with_strides else operand.shape
    flat = _laid_out(elements.ravel(), operand) if with_strides else elements.ravel()
    return Operand(Tensor.rounded(within_range(flat, dtype), dtype), shape)


def values_of(operand: Recorded, dtype: DType, seed: int, with_strides: bool, distinct: bool) -> Operand:
    """Return a recorded tensor in a dtype. `with_strides` gives the flat buffer of which it is a view."""
    shape = (span_of(operand),) if with_strides else operand.shape
    count = min(math.prod(shape), BLOCK)
    if distinct and dtype is not DType.BOOL and not dtype.is_complex:
        return Operand(Tensor.rounded(_distinct(count, dtype, seed), dtype), shape)
    keeps_kind = dtype.is_float or dtype.is_complex or not operand.dtype.is_float
    if operand.values is not None and keeps_kind:
        kept = _kept(operand)
        if dtype.is_complex and not operand.dtype.is_complex:
            kept = kept + 0.5j * kept[::-1]
        return values_from(kept, operand, dtype, with_strides)
    if dtype is DType.BOOL:
        return Operand(Tensor(np.asarray(seeded(seed).uniform(size=count) < 0.5), dtype), shape)
    statistics = operand.statistics if keeps_kind else None
    if dtype.is_complex:
        real, imaginary = (_drawn_values(statistics, count, PARTS[dtype], seed + part) for part in (0, 1))
        return Operand(Tensor(real.block.values + 1j * imaginary.block.values, dtype), shape)
    return replace(_drawn_values(statistics, count, dtype, seed), shape=shape)


def span_of(operand: Recorded) -> int:
    """Return the number of elements from a strided tensor's first to its last."""
    assert operand.strides is not None
    if not operand.size:
        return 0
    return 1 + sum((length - 1) * stride for length, stride in zip(operand.shape, operand.strides, strict=True))


def within_range(values: Any, dtype: DType) -> Any:
    """Return numbers with those that a dtype cannot hold replaced by the nearest that it can, as for a mask."""
    if dtype.is_float:
        return np.where(np.isfinite(values), np.clip(values, -LARGEST[dtype], LARGEST[dtype]), values)
    if dtype is DType.BOOL or dtype.is_complex:
        return values
    limits = np.iinfo(dtype.value)
    return np.clip(values, limits.min, limits.max)


def _drawn_values(statistics: Statistics | None, count: int, dtype: DType, seed: int) -> Operand:
    like = statistics or (ANY_FLOATS if dtype.is_float else SMALL_INTEGERS)
    low, high = (float(within_range(bound, dtype)) for bound in (like.low, like.high))
    if like.is_mask:
        source = f"np.where(np.random.RandomState({seed}).rand({count}) < 0.5, {low}, {high})"
        mask = np.where(np.random.RandomState(seed).rand(count) < 0.5, low, high)
        return Operand(Tensor.rounded(mask, dtype), (count,), source)
    arguments = (count, like.mean, like.deviation, low, high, seed, BITS.get(dtype, 0))
    return Operand(Tensor.rounded(drawn(*arguments), dtype), (count,), f"drawn{arguments}", drawn)


def _kept(operand: Recorded) -> Array:
    assert operand.values is not None
    stored = stored_as(operand.dtype.long_name)
    return Tensor.from_storage(np.frombuffer(operand.values, stored), operand.dtype).values


def _laid_out(values: Array, operand: Recorded) -> Array:
    """Return the buffer of which a strided tensor with these values is a view."""
    if not values.size:
        return values
    assert operand.strides is not None
    buffer = np.zeros(span_of(operand), values.dtype)
    strides = [stride * buffer.itemsize for stride in operand.strides]
    np.lib.stride_tricks.as_strided(buffer, operand.shape, strides)[...] = values.reshape(operand.shape)
    return buffer


def _distinct(count: int, dtype: DType, seed: int) -> Array:
    """Return values of which no two are equal, as far as the dtype has that many."""
    if dtype in (DType.FP16, DType.BF16):
        steps = 2 ** (BITS[dtype] - 1)
        positive = np.concatenate([2.0**exponent * (1 + np.arange(steps) / steps) for exponent in range(-8, 8)])
        choices = np.concatenate([-positive, positive])
    elif dtype.is_float:
        choices = (np.arange(count) + 0.3) / max(count, 1) * 4 - 2
    else:
        choices = np.arange(1, min(count, np.iinfo(dtype.value).max) + 1)
    return np.resize(seeded(seed).permutation(choices), count)
