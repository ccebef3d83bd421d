"""Tensors on the host: exact values, and the dtype that they stand for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opgate.model import DType

Array = NDArray[Any]
Part = slice | None
"""Some of an array's elements in row-major order, or None for the whole array in its shape."""

CHUNK = 1 << 18
"""A larger output is compared in pieces of this size."""
BITS = {DType.FP64: 53, DType.FP32: 24, DType.FP16: 11, DType.BF16: 8}
LARGEST = {
    DType.FP64: 1.7976931348623157e308,
    DType.FP32: 3.4028234663852886e38,
    DType.FP16: 65504.0,
    DType.BF16: 255 * 2.0**120,
}
PARTS = {DType.COMPLEX64: DType.FP32, DType.COMPLEX128: DType.FP64}
"""The dtype of each half of a complex number."""
_WIDEST_BY_KIND = {"f": np.float64, "c": np.complex128, "b": np.bool_}


@dataclass(frozen=True)
class Tensor:
    """Values in a wide NumPy array, with the dtype that a framework would hold them in."""

    values: Array
    """float64, int64 or bool. Each value is one that `dtype` can hold."""
    dtype: DType

    @classmethod
    def rounded(cls, values: ArrayLike, dtype: DType) -> Tensor:
        """Return a tensor of the nearest values that `dtype` can hold. Ties go to even."""
        array = np.asarray(values)
        if dtype is DType.BF16:
            return cls(_round_to_bf16(array.astype(np.float64)), dtype)
        with np.errstate(over="ignore"):
            return cls.from_storage(array.astype(dtype.long_name), dtype)

    @classmethod
    def from_storage(cls, storage: Array, dtype: DType) -> Tensor:
        """Return the tensor for an array that a framework handed over. bf16 comes as uint16 bits."""
        if dtype is DType.BF16:
            # bf16 is the upper half of a float32.
            bits = storage.view(np.uint16).astype(np.uint32)
            storage = np.asarray(bits << np.uint32(16)).view(np.float32)
        wide = _WIDEST_BY_KIND.get(storage.dtype.kind, np.int64)
        with np.errstate(invalid="ignore"):  # uninitialised memory may hold signalling NaNs
            return cls(np.array(storage, dtype=wide), dtype)

    @classmethod
    def from_framework(cls, array: Array) -> Tensor:
        """Return the tensor for a framework's output, in the array's own dtype. uint16 stands for bf16."""
        if array.dtype == object:
            raise ValueError("the framework gave no value")
        if array.dtype == np.uint16:
            return cls.from_storage(array, DType.BF16)
        return cls.from_storage(array, DType.parse(array.dtype.name))

    def storage(self) -> Array:
        """Return a fresh array to hand to a framework. bf16 goes as uint16 bits."""
        if self.dtype is DType.BF16:
            bits = self.values.astype(np.float32).view(np.uint32)
            return np.array(bits >> np.uint32(16), dtype=np.uint16)
        return self.values.astype(self.dtype.long_name)


def as_real(tensor: Tensor) -> Tensor:
    """Return a complex tensor as one with a last axis for its two parts, and any other as it is."""
    if tensor.values.dtype.kind != "c":
        return tensor
    return Tensor(np.stack([tensor.values.real, tensor.values.imag], -1), PARTS[tensor.dtype])


def parts_of(values: Array) -> Iterator[Part]:
    """Yield the pieces in which an array is compared."""
    if values.size <= CHUNK:
        yield None
        return
    for start in range(0, values.size, CHUNK):
        yield slice(start, min(start + CHUNK, values.size))


def last_part(values: Array) -> Part:
    """Return a whole piece that ends where an array ends."""
    return None if values.size <= CHUNK else slice(values.size - CHUNK, values.size)


def cut(values: Array, part: Part) -> Array:
    """Return one piece of an array."""
    if part is None:
        return values
    return np.asarray(values.reshape(-1)[part] if values.flags.c_contiguous else values.flat[part])


def spelt(value: np.generic) -> str:
    """Return an element as a message shows it."""
    return f"{value.item():.9g}" if isinstance(value, np.inexact) else str(int(value.item()))


# RandomState, because its stream is frozen: every NumPy version draws the same inputs.
_RANDOM = np.random.RandomState()


def seeded(seed: int) -> np.random.RandomState:
    """Return a generator that is good until the next call. Making a new one takes far longer than seeding this."""
    _RANDOM.seed(seed)
    return _RANDOM


def _round_to_bf16(values: Array) -> Array:
    # In one step: going through float32 would round twice. bf16 has 8 significant bits and float32's exponents.
    _, exponents = np.frexp(values)
    step = np.ldexp(1.0, np.maximum(exponents, -125) - 8)
    with np.errstate(over="ignore"):
        return np.asarray(np.rint(values / step) * step).astype(np.float32).astype(np.float64)
