"""The check of a case: dtype, shape and values, and whether that check would notice zeros."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opgate.catalog.tensors import Array, Tensor
from opgate.model import DType

RELATIVE = {
    DType.FP64: 2.0**-40,  # 4096 units in the last place: libm and NumPy differ in the tails
    DType.FP32: 2.0**-17,  # 64 units: vectorised exp and tanh are polynomials, and sums are reordered
    DType.FP16: 2.0**-8,  # 4 units: a kernel may round between its steps
    DType.BF16: 2.0**-6,  # 2 units, for the same reason
}
GRADIENT_FLOOR = 2.0**-23
"""Central differences are not as exact as fp64."""


@dataclass(frozen=True)
class Mismatch:
    """One thing that a check found wrong."""

    signature: str
    """Which output is wrong and in what way, without any values."""
    message: str


@dataclass(frozen=True)
class Check:
    """The outputs that a case expects, and how closely a kernel must match."""

    expected: Sequence[Tensor]
    labels: Sequence[str]
    slack: float = 1
    floor: float = 0
    """The least relative tolerance, whatever the dtype."""
    steps: int = 0
    verify: Callable[[list[Array]], str | None] | None = None
    """Judges the values in place of `expected`."""

    def relative(self, dtype: DType) -> float:
        """Return the relative tolerance for an output in `dtype`, which is 0 unless the dtype is a float."""
        if not dtype.is_float:
            return 0
        return max(RELATIVE[dtype] * self.slack, self.floor)

    def mismatches(self, actual: Sequence[Tensor]) -> list[Mismatch]:
        """Return what is wrong with each output that is wrong."""
        if len(actual) != len(self.expected):
            return [Mismatch("wrong number of outputs", f"{len(actual)} outputs, expected {len(self.expected)}")]
        found = []
        for label, got, expected in zip(self.labels, actual, self.expected, strict=True):
            fault = self._compare(got, expected)
            if fault:
                found.append(Mismatch(f"{label}: {fault.signature}", f"{label}: {fault.message}"))
        if self.verify and not found:
            message = self.verify([output.values for output in actual])
            if message:
                found.append(Mismatch("random output: wrong value", message))
        return found

    def accepts(self, actual: Sequence[Tensor]) -> bool:
        """Return whether values of the right shapes and dtypes pass. It is quicker than `mismatches`."""
        if self.verify:
            return self.verify([output.values for output in actual]) is None
        pairs = zip(actual, self.expected, strict=True)
        return not any(self._errors(got.values, expected)[0].any() for got, expected in pairs)

    def mismatch(self, actual: Sequence[Tensor]) -> str | None:
        """Describe the first output that is wrong, or return None if all are right."""
        found = self.mismatches(actual)
        return found[0].message if found else None

    def rejects_zeros(self) -> bool:
        """Return whether zeros in any one output would be caught. Where zeros are right, the case proves nothing."""
        if self.verify:
            all_zeros = [np.zeros_like(output.values) for output in self.expected]
            return self.verify(all_zeros) is not None
        nonzero_outputs = [output for output in self.expected if output.values.any()]
        if not nonzero_outputs:
            return False
        for output in nonzero_outputs:
            zeros = Tensor(np.zeros_like(output.values), output.dtype)
            if self._compare(zeros, output) is None:
                return False
        return True

    def allowed(self, expected: Tensor) -> Array:
        """Return how far each element of an output may be off."""
        if expected.dtype is DType.BOOL:
            return np.full(expected.values.shape, 0)
        if not expected.dtype.is_float:
            return np.full(expected.values.shape, self.steps)
        finite = np.isfinite(expected.values)
        magnitude = np.where(finite, np.abs(expected.values), 0)
        mean_magnitude = magnitude.sum() / max(finite.sum(), 1)
        return np.asarray(self.relative(expected.dtype) * (magnitude + mean_magnitude))

    def _compare(self, got: Tensor, expected: Tensor) -> Mismatch | None:
        if got.dtype is not expected.dtype:
            return Mismatch("wrong dtype", f"dtype is {got.dtype}, expected {expected.dtype}")
        if got.values.shape != expected.values.shape:
            return Mismatch("wrong shape", f"shape is {list(got.values.shape)}, expected {list(expected.values.shape)}")
        if self.verify:
            return None
        message = self._compare_values(got.values, expected)
        return Mismatch("wrong value", message) if message else None

    def _errors(self, actual: Array, expected: Tensor) -> tuple[Array, Array]:
        """Return which elements are wrong, and how far each element is off."""
        reference = expected.values
        with np.errstate(all="ignore"):
            error = np.abs(actual.astype(np.float64) - reference)
            if not expected.dtype.is_float:
                # Integers that differ are off by at least 1, also where float64 cannot tell them apart.
                error = np.maximum(error, actual != reference)
            both_nan = (actual != actual) & (reference != reference)
            return ~((actual == reference) | both_nan | (error <= self.allowed(expected))), error

    def _compare_values(self, actual: Array, expected: Tensor) -> str | None:
        wrong, error = self._errors(actual, expected)
        if not wrong.any():
            return None
        reference = expected.values
        allowed = self.allowed(expected)
        with np.errstate(all="ignore"):
            excess = np.where(wrong, np.nan_to_num(error - allowed, nan=np.inf), -1)
        worst = np.unravel_index(excess.argmax(), actual.shape)
        position = [int(index) for index in worst]
        return (
            f"{wrong.sum()} of {actual.size} elements are wrong; worst at {position}: "
            f"got {actual[worst].item():.9g}, expected {reference[worst].item():.9g}, tolerance {allowed[worst]:.3g}"
        )
