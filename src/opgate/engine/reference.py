"""What a call must give. It comes from NumPy, or from the CPU in a wide type."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opgate.engine.tensors import Array, Part, Tensor, as_real, cut, last_part, parts_of
from opgate.engine.tolerance import Allowance, ToleranceModel, finite_magnitude, is_close, with_mean
from opgate.model import Cell, DType


@dataclass(frozen=True)
class Expected:
    """What one output must be. A complex output has a last axis for its two parts."""

    label: str
    values: Array
    dtype: DType
    """The dtype that sets the output's tolerance."""
    exact_dtype: DType | None
    """The dtype that the output must have, where that is known. Otherwise only its kind is checked."""
    allowance: Callable[[Part], Allowance]
    """Of one piece of the output, so that a huge one needs little memory."""
    is_comparable: bool = True
    is_complex: bool = False
    untouched: Array | None = None
    """For an input that is written in place, which of its elements the op must leave as they are."""

    @classmethod
    def of(cls, label: str, tensor: Tensor, allowance: Allowance | None = None) -> Expected:
        """Return the expectation of a tensor, by default for well-conditioned inputs."""
        whole = allowance or Allowance(with_mean(tensor.values))
        return cls(label, tensor.values, tensor.dtype, tensor.dtype, whole.of_part)


@dataclass(frozen=True)
class Verification:
    """Judges the outputs of a random op, in place of expected values."""

    function: Callable[..., str | None]
    inputs: Sequence[Array]
    attributes: Mapping[str, Any]

    def __call__(self, outputs: list[Array]) -> str | None:
        """Return what is wrong with some outputs, or None."""
        return self.function(outputs, *self.inputs, **self.attributes)


@dataclass(frozen=True)
class Convention:
    """One of several defensible definitions of an op: what its forward pass gives, and then its gradient."""

    forward: Reference
    gradient: Callable[[], Reference]


@dataclass(frozen=True)
class Reference:
    """The right outputs of a call, and how closely a kernel must match them."""

    outputs: Sequence[Expected]
    tolerance: ToleranceModel = field(default_factory=ToleranceModel)
    verify: Verification | None = None
    tail: int = 0
    """This many elements at the end of each output had the same inputs as the first ones."""
    inputs: Sequence[Array] = ()
    """Those of a pointwise op, so that a message can say which numbers gave a wrong element."""
    relies_on: tuple[Cell, ...] = ()
    """The kernels that gave the outputs. They must be proven by other means."""
    weak: str = ""
    """Why the values of some output cannot be compared."""
    unchecked: str = ""
    """Why a call that passes has shown nothing."""
    conventions: Sequence[Convention] = ()
    """For a gradient, the op's definitions, if they give this call different results."""

    def allowed(self, position: int, part: Part = None) -> Array:
        """Return how far each element in a piece of an output may be off."""
        expected = self.outputs[position]
        return self.tolerance.allowed(expected.dtype, expected.allowance(part))

    def wrong(self, position: int, actual: Array, part: Part = None) -> Array:
        """Return which elements in a piece of an output are wrong. `actual` is that piece."""
        expected = self.outputs[position]
        allowance = expected.allowance(part)
        allowed = self.tolerance.allowed(expected.dtype, allowance)
        right = is_close(actual, cut(expected.values, part), allowed)
        if allowance.free is not None:
            right = right | allowance.free
        relative = self.tolerance.relative(expected.dtype) if allowance.steps is None else 0
        for other in allowance.others:
            right = right | is_close(actual, other, allowed + relative * finite_magnitude(other))
        return np.asarray(~right)

    def last_parts(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the piece of each output on which corruptions are tried."""
        if self.verify:
            return list(outputs)
        pairs = zip(self.outputs, outputs, strict=True)
        return [Tensor(cut(as_real(got).values, last_part(expected.values)), expected.dtype) for expected, got in pairs]

    def accepts(self, last_parts: Sequence[Tensor]) -> bool:
        """Return whether the last pieces of some outputs pass."""
        if self.verify:
            return self.verify([got.values for got in last_parts]) is None
        for position, (expected, got) in enumerate(zip(self.outputs, last_parts, strict=True)):
            if self.wrong(position, got.values, last_part(expected.values)).any():
                return False
        return True

    def rejects_zeros(self) -> bool:
        """Return whether zeros in any one output would be caught. Where zeros are right, the case proves nothing."""
        if self.verify:
            return self.verify([np.zeros_like(expected.values) for expected in self.outputs]) is not None
        rejected = []
        for position, expected in enumerate(self.outputs):
            if expected.values.any():
                pieces = ((np.zeros_like(cut(expected.values, part)), part) for part in parts_of(expected.values))
                rejected.append(any(self.wrong(position, zeros, part).any() for zeros, part in pieces))
        return bool(rejected) and all(rejected)
