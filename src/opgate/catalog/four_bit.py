"""4-bit numbers. A code from 0 to 15 is a position in a table of values, and a byte holds two codes."""

from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from opgate.engine.tensors import Array
from opgate.model import UsageError


def _normal_float() -> Array:
    """Return the values of NF4: quantiles of the normal distribution, with seven below zero and eight above."""
    last = 1 - (1 / 30 + 1 / 32) / 2
    below, above = ([NormalDist().inv_cdf(share) for share in np.linspace(0.5, last, count)] for count in (8, 9))
    return np.asarray(np.r_[-np.array(below[:0:-1]), above] / above[-1])


INT4 = np.arange(16.0) - 8
"""A code less 8."""
FP4 = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
"""E2M1, with the sign in the highest bit."""
NF4 = _normal_float()


def nearest_codes(values: ArrayLike, table: ArrayLike) -> Array:
    """Return the position of the nearest entry of a table, for each value."""
    return np.asarray(np.abs(np.asarray(values)[..., None] - np.asarray(table)).argmin(-1))


def pack_4bit(codes: ArrayLike, first: str) -> Array:
    """Return bytes that hold two neighbours of the last axis each, the `first` in the `"low"` or `"high"` half.

    A negative code is stored in two's complement.
    """
    halves = np.asarray(codes).astype(np.int64) & 15
    pairs = halves.reshape(*halves.shape[:-1], halves.shape[-1] // 2, 2)
    return np.asarray((pairs << _shifts(first)).sum(-1))


def unpack_4bit(packed: ArrayLike, first: str) -> Array:
    """Return the codes that `pack_4bit` has packed."""
    pairs = np.asarray(packed).astype(np.int64)[..., None] >> _shifts(first) & 15
    return pairs.reshape(*pairs.shape[:-2], 2 * pairs.shape[-2])


def _shifts(first: str) -> Array:
    if first not in ("low", "high"):
        raise UsageError(f"`first` must be 'low' or 'high', not {first!r}")
    return np.array([0, 4] if first == "low" else [4, 0])
