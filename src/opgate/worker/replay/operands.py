"""The values of a recorded call's tensors: those that were kept, or new ones like them."""

from __future__ import annotations

import inspect
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgate.engine import script
from opgate.engine.tensors import Array, Tensor, seeded
from opgate.model import DType
from opgate.model.trace import Operand, Shape, Statistics

BLOCK = 262147
"""A larger tensor repeats this many values. It is a prime, so no two rows are alike."""
MAX_LITERAL = 64
ANY_FLOATS = Statistics(0, 1, -3, 3)
SMALL_INTEGERS = Statistics(4, 3, 1, 9)
"""No zeros, which might be divided by."""
BITS = {DType.FP64: 53, DType.FP32: 24, DType.FP16: 11, DType.BF16: 8}
LARGEST = {DType.FP64: 1.7976931348623157e308, DType.FP32: 3.4028234663852886e38, DType.FP16: 65504.0}
LARGEST[DType.BF16] = 255 * 2.0**120
PARTS = {DType.COMPLEX64: DType.FP32, DType.COMPLEX128: DType.FP64}


def drawn(count: int, mean: float, deviation: float, low: float, high: float, seed: int, bits: int) -> Any:
    """Return numbers like the recorded ones, with so many significant bits, or whole numbers if `bits` is 0."""
    random = np.random.RandomState(seed)
    values = random.normal(mean, deviation, count)
    outside = (values < low) | (values > high)
    values[outside] = random.uniform(low, high, outside.sum())
    step = 2.0 ** (np.frexp(values)[1] - bits) if bits else 1
    return np.rint(values / step) * step


DRAWN_SOURCE = script.without_annotations(inspect.getsource(drawn))


@dataclass(frozen=True)
class Values:
    """One input of a case. It is kept short, and takes its full size only while a framework needs it."""

    block: Tensor
    """Flat. It is repeated to fill `shape`."""
    shape: Shape
    source: str = ""
    """Python that gives the block, if that is shorter than its numbers."""

    def storage(self) -> Array:
        """Return a fresh array to hand to a framework."""
        return np.resize(self.block.storage(), self.shape)

    def tensor(self) -> Tensor:
        """Return the whole input, in a form that a script can hold."""
        values = np.resize(self.block.values, self.shape)
        if values.size <= MAX_LITERAL:
            return Tensor(values, self.block.dtype)
        source = f"np.resize({self.source or script.array_literal(self.block.values)}, {self.shape})"
        return script.Computed(values, self.block.dtype, source)

    def held_in(self, dtype: DType) -> Values:
        """Return the same values in a dtype that can hold them."""
        return replace(self, block=Tensor(self.block.values, dtype))

    def scaled(self, factors: Array | float) -> Values:
        """Return the floats, each times its factor. Other values stay as they are."""
        values = self.block.values
        if values.dtype.kind not in "fc":
            return self
        with np.errstate(all="ignore"):
            return replace(self, block=Tensor(values * factors, self.block.dtype))


def values_from(elements: Array, operand: Operand, dtype: DType, with_strides: bool) -> Values:
    """Return a tensor that has some elements, in row-major order. `with_strides` is as in `values_of`."""
    shape = (span_of(operand),) if with_strides else operand.shape
    flat = _laid_out(elements.ravel(), operand) if with_strides else elements.ravel()
    return Values(Tensor.rounded(within_range(flat, dtype), dtype), shape)


def values_of(operand: Operand, dtype: DType, seed: int, with_strides: bool, distinct: bool) -> Values:
    """Return a recorded tensor in a dtype. `with_strides` gives the flat buffer of which it is a view."""
    shape = (span_of(operand),) if with_strides else operand.shape
    count = min(math.prod(shape), BLOCK)
    if distinct and dtype is not DType.BOOL and not dtype.is_complex:
        return Values(Tensor.rounded(_distinct(count, dtype, seed), dtype), shape)
    keeps_kind = dtype.is_float or dtype.is_complex or not operand.dtype.is_float
    if operand.values is not None and keeps_kind:
        kept = _kept(operand)
        if dtype.is_complex and not operand.dtype.is_complex:
            kept = kept + 0.5j * kept[::-1]
        return values_from(kept, operand, dtype, with_strides)
    if dtype is DType.BOOL:
        return Values(Tensor(np.asarray(seeded(seed).uniform(size=count) < 0.5), dtype), shape)
    statistics = operand.statistics if keeps_kind else None
    if dtype.is_complex:
        real, imaginary = (_drawn_values(statistics, count, PARTS[dtype], seed + part) for part in (0, 1))
        return Values(Tensor(real.block.values + 1j * imaginary.block.values, dtype), shape)
    return replace(_drawn_values(statistics, count, dtype, seed), shape=shape)


def span_of(operand: Operand) -> int:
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


def _drawn_values(statistics: Statistics | None, count: int, dtype: DType, seed: int) -> Values:
    like = statistics or (ANY_FLOATS if dtype.is_float else SMALL_INTEGERS)
    low, high = (float(within_range(bound, dtype)) for bound in (like.low, like.high))
    if like.is_mask:
        source = f"np.where(np.random.RandomState({seed}).rand({count}) < 0.5, {low}, {high})"
        mask = np.where(np.random.RandomState(seed).rand(count) < 0.5, low, high)
        return Values(Tensor.rounded(mask, dtype), (count,), source)
    arguments = (count, like.mean, like.deviation, low, high, seed, BITS.get(dtype, 0))
    return Values(Tensor.rounded(drawn(*arguments), dtype), (count,), f"drawn{arguments}")


def _kept(operand: Operand) -> Array:
    assert operand.values is not None
    stored = "uint16" if operand.dtype is DType.BF16 else operand.dtype.long_name
    return Tensor.from_storage(np.frombuffer(operand.values, stored), operand.dtype).values


def _laid_out(values: Array, operand: Operand) -> Array:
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
