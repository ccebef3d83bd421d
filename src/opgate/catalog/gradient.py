"""Reference gradients, by differences over the float64 reference. No entry has to write its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from opgate.engine.tensors import Array, seeded

STEP = 2.0**-20
"""Small enough to stay off the kinks of inputs rounded to fp16 or bf16. The error is then about 1e-9."""
ROUNDOFF = 2.0**-50
"""How exact a reference's value is taken to be."""
DIRECTIONS = 3
FAR = 2.0**26
"""Beside a larger value, a small step is lost in rounding."""
NOT_YET_FAR = 4321987.65
"""Both a small step and one in proportion work here, and the last crosses several whole numbers."""

Reference = Callable[..., list[Array]]


def gradient(
    reference: Reference, inputs: Sequence[Array], n: int, weights: Sequence[Array], pointwise: bool, size: float = STEP
) -> Array:
    """Return the gradient of `sum(outputs * weights)` with respect to input `n`, by central differences of a `size`."""

    def change(step: Array | float) -> list[Array]:
        above = reference(*inputs[:n], inputs[n] + step, *inputs[n + 1 :])
        below = reference(*inputs[:n], inputs[n] - step, *inputs[n + 1 :])
        return [(upper - lower) * weight for upper, lower, weight in zip(above, below, weights, strict=True)]

    shape = inputs[n].shape
    if pointwise:
        # No output element depends on two elements of the input, so all of them can move at once.
        total_change = np.asarray(sum(change(size)))
        return sum_to(shape, total_change) / (2 * size)
    result = np.zeros(shape)
    step = np.zeros(shape)
    for index in np.ndindex(shape):
        step[index] = size
        result[index] = sum(difference.sum() for difference in change(step))
        step[index] = 0
    return result / (2 * size)


def gradient_error(
    reference: Reference, inputs: Sequence[Array], n: int, weights: Sequence[Array], found: Array
) -> float:
    """Return about how far off the elements of a gradient are in all, from the slopes along a few random directions."""
    errors = []
    for seed in range(DIRECTIONS):
        # Longer than the gradient's own steps, so that an error which grows with the step shows too.
        lengths = seeded(seed).uniform(-2, 2, inputs[n].shape)
        step = STEP * (lengths + np.copysign(2, lengths))
        above = reference(*inputs[:n], inputs[n] + step, *inputs[n + 1 :])
        below = reference(*inputs[:n], inputs[n] - step, *inputs[n + 1 :])
        change = sum(
            ((upper - lower) * weight).sum() for upper, lower, weight in zip(above, below, weights, strict=True)
        )
        errors.append(abs(change / 2 - (found * step).sum()) / STEP)
    return float(np.max(errors))


def sum_to(shape: tuple[int, ...], values: Array) -> Array:
    """Undo broadcasting: sum `values` down to `shape`."""
    added_axes = tuple(range(values.ndim - len(shape)))
    values = values.sum(axis=added_axes)
    stretched_axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.asarray(values.sum(axis=stretched_axes, keepdims=True))


class Slope(NamedTuple):
    """A gradient, and how well it is known."""

    value: Array
    """NaN where there is none: at a jump or a pole, or beside values that are not finite."""
    doubt: Array
    """How far a right answer may lie from `value`. At a kink, that reaches to the slopes of both sides. It is infinite
    for an element that was not probed."""
    terms: Array
    """The sum of the magnitudes of the terms that add up to `value`. NaN where it was not probed."""


@dataclass(frozen=True)
class Slopes:
    """Finds the gradient of one input where central differences cannot: at any magnitude, and at kinks and jumps."""

    reference: Reference
    inputs: Sequence[Array]
    position: int
    weights: Sequence[Array]
    pointwise: bool
    probes: int
    """At how many elements the slope is found, unless the op is pointwise. Each costs calls of the reference."""

    def at_usual_values(self) -> Slope:
        """Return the gradient at values of about 1, where one step suits all."""
        step = np.full(self.inputs[self.position].shape, STEP)
        return _between(self._one_sided(step), self._one_sided(-step))

    def at_any_values(self) -> Slope:
        """Return the gradient at values of any magnitude. A pointwise op has one far out too, unless it has stairs."""
        values = self.inputs[self.position]
        is_far = np.abs(values) > FAR
        slope = self._by_small_steps()
        if not self.pointwise or not is_far.any():
            return slope
        # From afar, the stairs of `floor` look like a slope of 1. So the long steps must be right further in.
        inputs = list(self.inputs)
        inputs[self.position] = np.where(is_far, np.sign(values) * NOT_YET_FAR, values)
        nearer = replace(self, inputs=inputs)
        is_smooth = _agree(nearer._by_small_steps(), nearer._by_long_steps())
        return _chosen(is_far & is_smooth, self._by_long_steps(), slope)

    def _by_long_steps(self) -> Slope:
        """Return the gradient from steps in proportion to each value, or NaN where a finer step gives another."""
        step = STEP * np.abs(self.inputs[self.position])
        sides = []
        for signed in (step, -step):
            side = self._one_sided(signed)
            # Steps in a whole ratio may skip the teeth of `remainder` alike.
            is_steady = _agree(side, self._one_sided(signed / np.pi)) & _agree(side, self._one_sided(signed / np.e**3))
            sides.append(side._replace(value=np.where(is_steady, side.value, np.nan)))
        return _between(*sides)

    def _by_small_steps(self) -> Slope:
        """Return the gradient from a step that is small beside each value, or a larger one where that is as true."""
        magnitude = np.abs(self.inputs[self.position])
        small_step = STEP * np.where(magnitude == 0, 1, np.minimum(magnitude, 1))
        sides = []
        for step in (small_step, -small_step):
            side = self._one_sided(step)
            finer = self._one_sided(step / 16)
            # At a smooth minimum both are next to nothing, and the finer is the smaller.
            curvature = np.where(finer.terms <= side.terms, 4 * STEP, 0)
            is_steady = np.abs(side.value - finer.value) <= 2.0**-10 * side.terms + side.doubt + finer.doubt + curvature
            # A side's own curvature cancels against the other's, except at a kink.
            doubt = side.doubt + 2 * np.fmin(np.abs(side.value - finer.value), 4 * STEP * side.terms)
            sides.append(
                Slope(np.where(is_steady, side.value, np.nan), np.where(np.isnan(doubt), side.doubt, doubt), side.terms)
            )
        fine = _between(*sides)

        large_step = STEP * np.maximum(magnitude, 1)
        coarse = _between(self._one_sided(large_step), self._one_sided(-large_step))
        finer_coarse = _between(self._one_sided(large_step / 2), self._one_sided(-large_step / 2))
        coarse = coarse._replace(doubt=coarse.doubt + 2 * np.abs(coarse.value - finer_coarse.value))
        is_better = (2 * coarse.doubt < fine.doubt) & (np.abs(coarse.value - fine.value) <= fine.doubt)
        return _chosen(is_better, coarse, fine)

    def _one_sided(self, step: Array) -> Slope:
        """Return the slope between each element and its neighbour a step away."""
        start = self.inputs[self.position]
        moved = np.asarray(start + step)
        if self.pointwise:
            sums = [sum_to(start.shape, each) for each in self._changes(moved)]
        else:
            sums = [np.zeros(start.shape), np.full(start.shape, np.inf), np.full(start.shape, np.nan)]
            for index in _probed(start.shape, self.probes):
                one_moved = start.copy()
                one_moved[index] = moved[index]
                for total, each in zip(sums, self._changes(one_moved), strict=True):
                    total[index] = each.sum()
        change, roundoff, terms = sums
        distance = moved - start
        return Slope(change / distance, roundoff / np.abs(distance), terms / np.abs(distance))

    def _changes(self, moved: Array) -> tuple[Array, Array, Array]:
        """Return how each weighted output element changes, the roundoff in that, and the change's magnitude."""
        old, weights, roundoff = self._unmoved
        try:
            after = self.reference(*self.inputs[: self.position], moved, *self.inputs[self.position + 1 :])
        except ValueError:  # the step has left the domain
            return old * np.nan, roundoff, old * np.nan
        change = (self._joined(after) - old) * weights
        return change, roundoff, np.abs(change)

    @cached_property
    def _unmoved(self) -> tuple[Array, Array, Array]:
        outputs = self._joined(self.reference(*self.inputs))
        weights = self._joined(self.weights)
        return outputs, weights, ROUNDOFF * np.abs(outputs * weights)

    def _joined(self, outputs: Sequence[Array]) -> Array:
        return np.stack(outputs) if self.pointwise else np.concatenate(outputs, axis=None)


def _agree(one: Slope, other: Slope) -> Array:
    return np.asarray(np.abs(one.value - other.value) <= 2.0**-10 * one.terms + one.doubt + other.doubt)


def _chosen(condition: Array, if_true: Slope, if_false: Slope) -> Slope:
    return Slope(*(np.where(condition, *pair) for pair in zip(if_true, if_false, strict=True)))


def _between(above: Slope, below: Slope) -> Slope:
    gap = np.abs(above.value - below.value)
    return Slope((above.value + below.value) / 2, gap / 2 + above.doubt + below.doubt, (above.terms + below.terms) / 2)


def _probed(shape: tuple[int, ...], count: int) -> list[tuple[int, ...]]:
    """Return the indices of all elements, or of a few from the first two to the last if there are many."""
    size = int(np.prod(shape))
    if size <= count:
        return list(np.ndindex(shape))
    places = [0, *np.linspace(1, size - 1, count - 1).astype(int)]
    return [tuple(map(int, np.unravel_index(place, shape))) for place in places]
