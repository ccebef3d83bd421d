"""The one model of how far a result may be off. It follows from the problem, and never from what a kernel gave.

    allowed = (relative + sum_error) × magnitude + spread + absolute

`relative` is the dtype's. A reference supplies the rest as an `Allowance`, as far as it knows them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from opgate.engine.tensors import FP8, Array, Part, cut
from opgate.model import DType
from opgate.model.error_size import ANY_FINITE

RELATIVE = {
    DType.FP64: 2.0**-40,  # 4096 units in the last place: libm and NumPy differ in the tails
    DType.FP32: 2.0**-17,  # 64 units: vectorised exp and tanh are polynomials, and sums are reordered
    DType.FP16: 2.0**-8,  # 4 units: a kernel may round between its steps
    DType.BF16: 2.0**-6,  # 2 units, for the same reason
    DType.FP8_E4M3: 2.0**-4,  # half a unit: a kernel computes in a wider type, and rounds once
    DType.FP8_E5M2: 2.0**-3,
}
NUDGE = {dtype: relative / 4 for dtype, relative in RELATIVE.items()} | dict.fromkeys(FP8, 2.0**-10)
"""The mean fraction by which a reference's inputs are moved to find its `spread`."""
UNDERFLOW = {
    DType.FP64: 2.0**-1022,
    DType.FP32: 2.0**-126,
    DType.BF16: 2.0**-126,
    DType.FP16: 2.0**-23,
    DType.FP8_E4M3: 2.0**-10,
    DType.FP8_E5M2: 2.0**-17,
}
"""A kernel may flush what is smaller to zero. fp16 and fp8 are computed in fp32, so they keep subnormal numbers."""
MAX_GROWTH = 2.5
"""A 16-bit sum's tolerance grows no further, so that a result which is a tenth too small is still noticed."""


@dataclass(frozen=True)
class Sum:
    """The longest sum that went into an element."""

    terms: int = 1
    has_one_sign: bool = False
    """The terms all have one sign, so their rounding errors may add up and not cancel."""


@dataclass(frozen=True)
class Allowance:
    """What a reference knows about the errors that the elements of one output may have."""

    magnitude: Array
    """The size to which the relative tolerance applies, for each element."""
    spread: Array | None = None
    """How far each element moves when the inputs move by a rounding error. None for well-conditioned inputs."""
    free: Array | None = None
    """The elements for which no answer is the right one."""
    others: Sequence[Array] = ()
    """Other answers that can be defended."""
    sum: Sum = Sum()
    steps: Array | None = None
    """For a quantised output, how far each element may be off. It takes the place of the dtype's tolerance."""

    def of_part(self, part: Part) -> Allowance:
        """Return the allowance of one piece of the output."""
        if part is None:
            return self

        def piece(values: Array) -> Array:
            return cut(np.broadcast_to(values, self.magnitude.shape), part)

        optional = (self.spread, self.free, self.steps)
        spread, free, steps = (None if values is None else piece(values) for values in optional)
        others = [piece(other) for other in self.others]
        return replace(self, magnitude=piece(self.magnitude), spread=spread, free=free, others=others, steps=steps)


@dataclass(frozen=True)
class ToleranceModel:
    """The tolerance of one case."""

    slack: float = 1
    """Multiplies the dtype's tolerance."""
    floor: float = 0
    """The least relative tolerance, whatever the dtype."""
    steps: int = 0
    """How far an integer may be off."""
    absolute: float = 0
    """The error of a reference that is not exact even where the answer is zero."""

    def relative(self, dtype: DType) -> float:
        """Return the relative tolerance for an output in `dtype`, which is 0 unless the dtype is a float."""
        return max(RELATIVE[dtype] * self.slack, self.floor) if dtype.is_float else 0

    def allowed(self, dtype: DType, allowance: Allowance) -> Array:
        """Return how far each element of an output may be off."""
        if allowance.steps is not None:
            return allowance.steps
        spread = allowance.spread
        if not dtype.is_float:
            steps = np.full(allowance.magnitude.shape, 0 if dtype is DType.BOOL else self.steps)
            return steps if spread is None else np.asarray(steps + spread)
        relative = self.relative(dtype) + self._sum_error(dtype, allowance.sum)
        extra = self.absolute if spread is None else spread + UNDERFLOW[dtype]
        return np.asarray(relative * allowance.magnitude + extra)

    def _sum_error(self, dtype: DType, longest: Sum) -> float:
        """Return the relative error of a sum that is added up in fp32, or in fp64 for fp64."""
        rounding = 2.0**-53 if dtype is DType.FP64 else 2.0**-24
        if longest.terms <= 1:
            return 0
        if longest.has_one_sign:
            return longest.terms * rounding
        error = 4 * math.sqrt(longest.terms) * rounding
        if dtype in (DType.FP16, DType.BF16):  # terms that cancel were each rounded to 16 bits
            error += self.relative(dtype) * min(math.log2(longest.terms) / 4, MAX_GROWTH - 1)
        return error


def finite_magnitude(values: Array) -> Array:
    """Return the magnitude of each element, or 0 for one that is not finite."""
    floats = np.asarray(values, np.float64)
    return np.where(np.isfinite(floats), np.abs(floats), 0)


def with_mean(values: Array) -> Array:
    """Return the magnitude of each finite element, plus the mean magnitude of all that are finite."""
    magnitude = finite_magnitude(values)
    return np.asarray(magnitude + (magnitude / max(np.isfinite(values).sum(), 1)).sum())


def distance(actual: Array, reference: Array) -> Array:
    """Return how far each element is off."""
    error = np.abs(actual.astype(np.float64) - reference)
    if reference.dtype.kind == "f":
        return np.asarray(error)
    # Integers that differ are off by at least 1, also where float64 cannot tell them apart.
    return np.asarray(np.maximum(error, actual != reference))


def is_close(actual: Array, reference: Array, allowed: Array) -> Array:
    """Return which elements are equal, both NaN, or no further apart than is allowed."""
    with np.errstate(all="ignore"):
        both_nan = (actual != actual) & (reference != reference)
        return np.asarray((actual == reference) | both_nan | (distance(actual, reference) <= allowed))


def error_size(actual: Array, reference: Array, magnitude: Array, wrong: Array) -> float:
    """Return the largest error of the wrong elements, each over its magnitude, or infinity if one is not finite."""
    with np.errstate(all="ignore"):
        sizes = np.minimum(distance(actual, reference) / np.where(magnitude > 0, magnitude, 1), ANY_FINITE)
    sizes = np.where(np.isfinite(actual), sizes, np.inf)
    sizes = np.where(np.isfinite(reference), sizes, 1)  # an element that should be NaN or infinite is wholly wrong
    return float(np.max(sizes, where=wrong, initial=0))
