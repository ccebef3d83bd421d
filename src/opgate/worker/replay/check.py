"""The check of a replay. Its tolerance follows from the problem, and a large output is compared piece by piece."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opgate.catalog import Array, Tensor
from opgate.catalog.allowance import UNDERFLOW
from opgate.catalog.compare import RELATIVE, Allowance, Check, Mismatch, error_size, finite_magnitude, with_mean
from opgate.model import DType
from opgate.worker.replay.operands import BITS, LARGEST, PARTS, Values

CHUNK = 1 << 18
MAX_GROWTH = 2.5
"""A 16-bit sum's tolerance grows no further, so that a result which is a tenth too small is still noticed."""

Part = slice | None
"""Some of an output's elements in row-major order, or None for the whole output in its shape."""


def as_real(tensor: Tensor) -> Tensor:
    """Return a complex tensor as one with a last axis for its two parts, and any other as it is."""
    if not tensor.dtype.is_complex:
        return tensor
    return Tensor(np.stack([tensor.values.real, tensor.values.imag], -1), PARTS[tensor.dtype])


@dataclass(frozen=True)
class Expectation:
    """What one output must be."""

    label: str
    values: Array
    spread: Array
    jumps: Array
    """The elements whose spread is the height of a jump, which says nothing about the others."""
    dtype: DType
    """That whose precision and range the output is held to."""
    exact_dtype: DType | None
    """The dtype that the output must have, where that is known. Otherwise only its kind is checked."""
    terms: int
    """The most numbers that may have been added up for one element."""
    noise: float
    """The size of the numbers from which the output is computed, if it is as good as zero."""
    is_comparable: bool
    starts: Sequence[Values] = ()
    """The inputs that have the output's shape."""

    @cached_property
    def _means(self) -> tuple[float, float]:
        """Return the mean magnitude and the mean spread. A mask's huge values are left out."""
        magnitudes = spreads = 0.0
        for part in self.parts():
            magnitude = finite_magnitude(cut(self.values, part))
            is_usual = magnitude < min(LARGEST[self.dtype] / 4, 1e30)
            magnitudes += float(magnitude[is_usual].sum())
            spreads += float(cut(self.spread, part)[is_usual & ~cut(self.jumps, part)].sum(dtype=np.float64))
        count = max(self.values.size, 1)
        return magnitudes / count, spreads / count

    def parts(self) -> Iterator[Part]:
        """Yield the pieces in which the output is compared."""
        if self.values.size <= CHUNK:
            yield None
            return
        for start in range(0, self.values.size, CHUNK):
            yield slice(start, min(start + CHUNK, self.values.size))

    @property
    def last_part(self) -> Part:
        """Return the piece on which corruptions are tried."""
        return None if self.values.size <= CHUNK else slice(self.values.size - CHUNK, self.values.size)

    @np.errstate(all="ignore")
    def allowance(self, part: Part) -> Allowance:
        """Return how far the elements of a piece may be off."""
        values = cut(self.values, part)
        spread = cut(self.spread, part)
        nothing = np.zeros(values.shape)
        if not self.is_comparable:
            return Allowance(nothing, nothing, np.full(values.shape, True))
        if self.dtype is DType.BOOL:
            return Allowance(nothing, nothing, np.asarray(spread > 0))
        if not self.dtype.is_float:
            limits = np.iinfo(self.dtype.value)
            # An index that moves with the slightest change of the inputs marks a tie.
            return Allowance(nothing, nothing, np.asarray((values < limits.min) | (values > limits.max) | (spread > 0)))
        mean, mean_spread = self._means
        scale = finite_magnitude(values) + mean + (self.noise if mean < self.noise * RELATIVE[self.dtype] else 0)
        rounding = 2.0**-53 if self.dtype is DType.FP64 else 2.0**-24
        extra = spread + UNDERFLOW[self.dtype]
        if self.terms > 1:
            extra = extra + 4 * mean_spread + 4 * math.sqrt(self.terms) * rounding * scale
            if self.dtype in (DType.FP16, DType.BF16):
                scale = scale * min(1 + math.log2(self.terms) / 4, MAX_GROWTH)
        overflows = np.isfinite(values) & (np.abs(values) + extra > LARGEST[self.dtype] * (1 + RELATIVE[self.dtype]))
        return Allowance(np.asarray(scale), np.asarray(extra), np.asarray(np.isnan(values) | overflows))


@dataclass(frozen=True)
class ReplayCheck:
    """Checks all outputs of a replay."""

    expectations: Sequence[Expectation]
    slack: float
    floor: float
    steps: int

    def of_parts(self, parts: Sequence[Part], positions: Sequence[int] | None = None) -> Check:
        """Return the plain check of one piece of each output, or of the outputs at some positions."""
        chosen = [self.expectations[position] for position in positions] if positions else self.expectations
        pairs = list(zip(chosen, parts, strict=True))
        expected = [Tensor(cut(each.values, part), each.dtype) for each, part in pairs]
        allowances = [each.allowance(part) for each, part in pairs]
        return Check(
            expected, [each.label for each in chosen], self.slack, self.floor, self.steps, allowances=allowances
        )

    def is_blind(self) -> bool:
        """Return whether the right value of every element is NaN, for which any value passes."""
        compared = [each for each in self.expectations if each.is_comparable and each.values.size]
        floats = [each for each in compared if each.dtype.is_float]
        if not compared or len(floats) < len(compared):
            return False
        return all(np.isnan(cut(each.values, part)).all() for each in floats for part in each.parts())

    def last_parts(self, actual: Sequence[Tensor]) -> list[Tensor]:
        """Return the last piece of each output, as `of_parts` checks it."""
        pairs = zip(self.expectations, actual, strict=True)
        return [Tensor(cut(as_real(got).values, each.last_part), each.dtype) for each, got in pairs]

    def mismatches(self, actual: Sequence[Tensor]) -> list[Mismatch]:
        """Return what is wrong with each output that is wrong."""
        found = []
        for position, (expectation, got) in enumerate(zip(self.expectations, actual, strict=True)):
            mismatch = _wrong_form(expectation, got) or self._wrong_values(position, as_real(got).values)
            mismatch = mismatch or _unchanged(expectation, got)
            if mismatch:
                found.append(mismatch)
        return found

    def first_wrong(self, position: int, actual: Array) -> int | None:
        """Return the row-major index of an output's first wrong element."""
        for part in self.expectations[position].parts():
            wrong = self.of_parts([part], [position]).wrong(cut(actual, part), 0)
            if wrong.any():
                return (part.start if part else 0) + int(wrong.argmax())
        return None

    def _wrong_values(self, position: int, actual: Array) -> Mismatch | None:
        expectation = self.expectations[position]
        found = []
        for part in expectation.parts():
            got = Tensor(cut(actual, part), expectation.dtype)
            for mismatch in self.of_parts([part], [position]).mismatches([got]):
                where = f" (in the elements {part.start} to {part.stop} of {actual.size})" if part else ""
                found.append(replace(mismatch, message=mismatch.message + where))
        return max(found, key=lambda mismatch: mismatch.error or 0, default=None)


def _wrong_form(expectation: Expectation, got: Tensor) -> Mismatch | None:
    label = expectation.label
    real = as_real(got)
    is_of_its_kind = real.values.dtype.kind == expectation.values.dtype.kind
    if not is_of_its_kind or expectation.exact_dtype not in (None, got.dtype):
        wanted = expectation.exact_dtype or expectation.dtype
        return Mismatch(f"{label}: wrong dtype", f"{label}: dtype is {got.dtype}, expected {wanted}")
    if real.values.shape != expectation.values.shape:
        shapes = f"{list(real.values.shape)}, expected {list(expectation.values.shape)}"
        return Mismatch(f"{label}: wrong shape", f"{label}: shape is {shapes}")
    return None


@np.errstate(all="ignore")
def _unchanged(expectation: Expectation, got: Tensor) -> Mismatch | None:
    """Find an update that was not made. An optimiser's step may be far smaller than the tolerance of its weights."""
    if not expectation.is_comparable or not expectation.dtype.is_float:
        return None
    for start in expectation.starts:
        before = start.block.values
        part = slice(0, before.size)
        right = cut(expectation.values, part)
        must_move = (
            np.abs(right - before) > np.abs(right) * 2.0 ** (3 - BITS[expectation.dtype]) + UNDERFLOW[expectation.dtype]
        )
        if must_move.sum() > before.size / 2 and np.array_equal(cut(got.values, part), before):
            message = f"{expectation.label} is an input, left as it was"
            error = error_size(before, right, with_mean(right), must_move)
            return Mismatch(f"{expectation.label}: wrong value", message, error)
    return None


def cut(values: Array, part: Part) -> Array:
    """Return one piece of an array."""
    if part is None:
        return values
    return np.asarray(values.reshape(-1)[part] if values.flags.c_contiguous else values.flat[part])
