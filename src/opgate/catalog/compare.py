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
class Check:
    expected: Sequence[Tensor]
    labels: Sequence[str]
    slack: float = 1
    floor: float = 0
    """The least relative tolerance, whatever the dtype."""
    steps: int = 0
    verify: Callable[[list[Array]], str | None] | None = None
    """Judges the values in place of `expected`."""

    def relative(self, dtype: DType) -> float:
        return max(RELATIVE[dtype] * self.slack, self.floor) if dtype.is_float else 0

    def mismatch(self, actual: Sequence[Tensor]) -> str | None:
        """What is wrong with the first output that is wrong."""
        if len(actual) != len(self.expected):
            return f"{len(actual)} outputs, expected {len(self.expected)}"
        for label, got, expected in zip(self.labels, actual, self.expected, strict=True):
            if fault := self._compare(got, expected):
                return f"{label}: {fault}"
        return self.verify([each.values for each in actual]) if self.verify else None

    def rejects_zeros(self) -> bool:
        """Whether zeros in any one output would be caught. Where zeros are right, the case proves nothing."""
        if self.verify:
            return self.verify([np.zeros_like(each.values) for each in self.expected]) is not None
        telling = [each for each in self.expected if each.values.any()]
        zeros = (Tensor(np.zeros_like(each.values), each.dtype) for each in telling)
        return bool(telling) and all(map(self._compare, zeros, telling))

    def allowed(self, expected: Tensor) -> Array:
        """How far each element may be off."""
        if not expected.dtype.is_float:
            return np.full(expected.values.shape, 0 if expected.dtype is DType.BOOL else self.steps)
        finite = np.isfinite(expected.values)
        size = np.where(finite, np.abs(expected.values), 0)
        return np.asarray(self.relative(expected.dtype) * (size + size.sum() / max(finite.sum(), 1)))

    def _compare(self, got: Tensor, expected: Tensor) -> str | None:
        if got.dtype is not expected.dtype:
            return f"dtype is {got.dtype}, expected {expected.dtype}"
        a, b = got.values, expected.values
        if a.shape != b.shape:
            return f"shape is {list(a.shape)}, expected {list(b.shape)}"
        if self.verify:
            return None
        allowed = self.allowed(expected)
        with np.errstate(all="ignore"):
            # Integers that differ are off by at least 1, also where float64 cannot tell them apart.
            error = np.maximum(np.abs(a.astype(np.float64) - b), 0 if expected.dtype.is_float else a != b)
            wrong = ~((a == b) | ((a != a) & (b != b)) | (error <= allowed))
            if not wrong.any():
                return None
            excess = np.where(wrong, np.nan_to_num(error - allowed, nan=np.inf), -1)
        at = np.unravel_index(excess.argmax(), a.shape)
        return (
            f"{wrong.sum()} of {a.size} elements are wrong; worst at {[int(n) for n in at]}: "
            f"got {a[at].item():.9g}, expected {b[at].item():.9g}, tolerance {allowed[at]:.3g}"
        )
