"""The check of a case: dtype, shape and values, and whether that check would notice zeros."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opgate.engine.tensors import Array, Tensor
from opgate.model import DType
from opgate.model.error_size import ANY_FINITE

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
    error: float | None = None
    """For wrong values, what `error_size` gives."""


@dataclass(frozen=True)
class Allowance:
    """Which values one output of a generated case may have."""

    scale: Array
    """The magnitude to which the relative tolerance applies, for each element."""
    extra: Array
    """How much further each element may be off. Where it is infinite, anything but NaN is right."""
    free: Array
    """The elements for which no answer is the right one."""
    others: Sequence[Array] = ()
    """Other answers that can be defended."""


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
    absolute: float = 0
    """The error of a reference that is not exact even where the answer is zero."""
    allowances: Sequence[Allowance] = ()
    """For a generated case, one for each output."""
    tail: int = 0
    """This many elements at the end of each output must agree with the first ones."""
    inputs: Sequence[Array] = ()
    """Those of a pointwise op, so that a message can say which numbers gave a wrong element."""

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
        for position, (label, got) in enumerate(zip(self.labels, actual, strict=True)):
            fault = self._compare(got, position)
            if fault:
                found.append(Mismatch(f"{label}: {fault.signature}", f"{label}: {fault.message}", fault.error))
        if self.verify and not found:
            message = self.verify([output.values for output in actual])
            if message:
                found.append(Mismatch("random output: wrong value", message))
        return found

    def accepts(self, actual: Sequence[Tensor]) -> bool:
        """Return whether values of the right shapes and dtypes pass. It is quicker than `mismatches`."""
        if self.verify:
            return self.verify([output.values for output in actual]) is None
        return not any(self.wrong(got.values, position).any() for position, got in enumerate(actual))

    def rejects_zeros(self) -> bool:
        """Return whether zeros in any one output would be caught. Where zeros are right, the case proves nothing."""
        if self.verify:
            all_zeros = [np.zeros_like(output.values) for output in self.expected]
            return self.verify(all_zeros) is not None
        rejected = []
        for position, output in enumerate(self.expected):
            if output.values.any():
                rejected.append(self.wrong(np.zeros_like(output.values), position).any())
        return bool(rejected) and all(rejected)

    def allowed(self, position: int) -> Array:
        """Return how far each element of an output may be off."""
        expected = self.expected[position]
        steps = 0 if expected.dtype.is_float or expected.dtype is DType.BOOL else self.steps
        relative = self.relative(expected.dtype)
        if self.allowances:
            allowance = self.allowances[position]
            return np.asarray(steps + relative * allowance.scale + allowance.extra)
        if not expected.dtype.is_float:
            return np.full(expected.values.shape, steps)
        return np.asarray(relative * with_mean(expected.values) + self.absolute)

    def wrong(self, actual: Array, position: int) -> Array:
        """Return which elements of an output are wrong."""
        expected = self.expected[position]
        allowed = self.allowed(position)
        right = _close(actual, expected.values, allowed)
        if self.allowances:
            allowance = self.allowances[position]
            right = right | allowance.free
            for other in allowance.others:
                right = right | _close(actual, other, allowed + self.relative(expected.dtype) * finite_magnitude(other))
        return np.asarray(~right)

    def uneven_tail(self, actual: Array, position: int) -> Array:
        """Return which elements of an output's tail differ from the elements that had the same inputs."""
        flat = actual.ravel()
        body = flat[: self.tail]
        allowed = self.allowed(position).ravel()[: self.tail]
        allowed = allowed + self.relative(self.expected[position].dtype) * finite_magnitude(body)
        return np.asarray(~_close(flat[flat.size - self.tail :], body, 2 * allowed))

    def _compare(self, got: Tensor, position: int) -> Mismatch | None:
        expected = self.expected[position]
        if got.dtype is not expected.dtype:
            return Mismatch("wrong dtype", f"dtype is {got.dtype}, expected {expected.dtype}")
        if got.values.shape != expected.values.shape:
            return Mismatch("wrong shape", f"shape is {list(got.values.shape)}, expected {list(expected.values.shape)}")
        if self.verify:
            return None
        return self._compare_values(got.values, position) or self._compare_tail(got.values, position)

    def _compare_values(self, actual: Array, position: int) -> Mismatch | None:
        wrong = self.wrong(actual, position)
        if not wrong.any():
            return None
        reference = self.expected[position].values
        allowed = self.allowed(position)
        with np.errstate(all="ignore"):
            excess = np.where(wrong, np.nan_to_num(_error(actual, reference) - allowed, nan=np.inf), -1)
        worst = np.unravel_index(excess.argmax(), actual.shape)
        place = [int(index) for index in worst]
        cause = ""
        if self.inputs and all(each.shape == actual.shape for each in self.inputs):
            cause = f", for {' and '.join(_number(each[worst]) for each in self.inputs)}"
        message = (
            f"{wrong.sum()} of {actual.size} elements are wrong; worst at {place}{cause}: "
            f"got {_number(actual[worst])}, expected {_number(reference[worst])}, tolerance {allowed[worst]:.3g}"
        )
        scale = self.allowances[position].scale if self.allowances else with_mean(reference)
        return Mismatch("wrong value", message, error_size(actual, reference, scale, wrong))

    def _compare_tail(self, actual: Array, position: int) -> Mismatch | None:
        if not self.tail or not self.uneven_tail(actual, position).any():
            return None
        body = ", ".join(map(_number, actual[: self.tail]))
        tail = ", ".join(map(_number, actual[-self.tail :]))
        message = f"the same inputs give [{body}] in the vector's body and [{tail}] in its tail"
        first, last = actual[: self.tail], actual[-self.tail :]
        error = error_size(last, first, with_mean(first), self.uneven_tail(actual, position))
        return Mismatch("wrong value", message, error)


def error_size(actual: Array, reference: Array, scale: Array, wrong: Array) -> float:
    """Return the largest error of the wrong elements, each over its `scale`, or infinity if one is not finite."""
    with np.errstate(all="ignore"):
        sizes = np.minimum(_error(actual, reference) / np.where(scale > 0, scale, 1), ANY_FINITE)
    sizes = np.where(np.isfinite(actual), sizes, np.inf)
    sizes = np.where(np.isfinite(reference), sizes, 1)  # an element that should be NaN or infinite is wholly wrong
    return float(np.max(sizes, where=wrong, initial=0))


def finite_magnitude(values: Array) -> Array:
    """Return the magnitude of each element, or 0 for one that is not finite."""
    floats = np.asarray(values, np.float64)
    return np.where(np.isfinite(floats), np.abs(floats), 0)


def with_mean(values: Array) -> Array:
    """Return the magnitude of each finite element, plus the mean magnitude of all that are finite."""
    magnitude = finite_magnitude(values)
    return np.asarray(magnitude + (magnitude / max(np.isfinite(values).sum(), 1)).sum())


def _error(actual: Array, reference: Array) -> Array:
    error = np.abs(actual.astype(np.float64) - reference)
    if reference.dtype.kind == "f":
        return np.asarray(error)
    # Integers that differ are off by at least 1, also where float64 cannot tell them apart.
    return np.asarray(np.maximum(error, actual != reference))


def _close(actual: Array, reference: Array, allowed: Array) -> Array:
    with np.errstate(all="ignore"):
        both_nan = (actual != actual) & (reference != reference)
        return np.asarray((actual == reference) | both_nan | (_error(actual, reference) <= allowed))


def _number(value: np.generic) -> str:
    return f"{value.item():.9g}" if isinstance(value, np.floating) else str(int(value.item()))
