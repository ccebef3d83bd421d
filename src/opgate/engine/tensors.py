"""Tensors on the host: exact values, and the dtype that they stand for."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from opgate.engine.bits import FORMATS, dtype_name, from_bits, nearest, stored_as, to_bits
from opgate.model import DType

Array = NDArray[Any]
Part = slice | None
"""Some of an array's elements in row-major order, or None for the whole array in its shape."""

CHUNK = 1 << 18
"""A larger output is compared in pieces of this size."""
FP8 = (DType.FP8_E4M3, DType.FP8_E5M2)
BITS = {DType.FP64: 53, DType.FP32: 24, DType.FP16: 11, DType.BF16: 8, DType.FP8_E4M3: 4, DType.FP8_E5M2: 3}
LARGEST = {
    DType.FP64: 1.7976931348623157e308,
    DType.FP32: 3.4028234663852886e38,
    DType.FP16: 65504.0,
    DType.BF16: 255 * 2.0**120,
    DType.FP8_E4M3: 448.0,
    DType.FP8_E5M2: 57344.0,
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
        if dtype.long_name in FORMATS:
            return cls(nearest(array, dtype.long_name), dtype)
        with np.errstate(over="ignore"):
            return cls.from_storage(array.astype(dtype.long_name), dtype)

    @classmethod
    def from_storage(cls, storage: Array, dtype: DType) -> Tensor:
        """Return the tensor for an array that a framework handed over. A float that NumPy lacks comes as bits."""
        if dtype.long_name in FORMATS:
            storage = from_bits(storage.view(stored_as(dtype.long_name)))
        wide = _WIDEST_BY_KIND.get(storage.dtype.kind, np.int64)
        with np.errstate(invalid="ignore"):  # uninitialised memory may hold signalling NaNs
            return cls(np.array(storage, dtype=wide), dtype)

    @classmethod
    def from_framework(cls, array: Array) -> Tensor:
        """Return the tensor for a framework's output, in the array's own dtype."""
        if array.dtype == object:
            raise ValueError("the framework gave no value")
        return cls.from_storage(array, DType.parse(dtype_name(array)))

    def storage(self) -> Array:
        """Return a fresh array to hand to a framework. A float that NumPy lacks goes as bits."""
        if self.dtype.long_name in FORMATS:
            return np.asarray(to_bits(self.values, self.dtype.long_name))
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
