"""Makes a large call cheap to judge, by keeping a few of its rows or columns.

An axis may be cut if the op treats each of its places alone, as a product does its columns. The reference shows that:
its results for some places must not depend on which others are kept. The kernel's own results play no part in this.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

import numpy as np

from opgate.engine.tensors import Array, Tensor
from opgate.worker.live.capture import Captured, Held

WANTED = 1 << 16
"""A call is cut until all of its tensors together have about so many elements."""
LEAST_KEPT = 8
MAX_AXES = 3
MAX_TRIES = 8

RunReference = Callable[[Captured], Sequence[tuple[int, Tensor]]]
"""Gives a call's right results, each with its position among the call's `tensors`."""


@dataclass(frozen=True)
class Axis:
    """One dimension in each of a call's tensors, or None in those that are kept whole."""

    dimensions: tuple[int | None, ...]

    def length(self, call: Captured) -> int:
        """Return the number of places along the axis."""
        return int(next(held.array.shape[dimension] for held, dimension in self._in(call)))

    def keeping(self, call: Captured, places: Array) -> Captured:
        """Return a call with only some places, which are in order."""
        tensors = []
        for held, dimension in zip(call.tensors, self.dimensions, strict=True):
            tensors.append(held if dimension is None else _taken(held, dimension, places))
        return call.with_tensors(tensors)

    def telling_places(self, call: Captured, count: int) -> Array:
        """Return about so many places: those of the extreme values, both ends, and others at random."""
        length = self.length(call)
        extremes = [index[dimension] for held, dimension in self._in(call) for index in held.extremes]
        others = _RANDOM.randint(length, size=count)
        return np.unique([0, length - 1, *extremes, *others])

    def size_of_one_place(self, call: Captured) -> int:
        """Return the number of elements that each place has in all tensors."""
        return sum(held.array.size for held, _ in self._in(call)) // self.length(call)

    def _in(self, call: Captured) -> Iterator[tuple[Held, int]]:
        for held, dimension in zip(call.tensors, self.dimensions, strict=True):
            if dimension is not None:
                yield held, dimension


_RANDOM = np.random.RandomState(0)
"""The workload's own generators must stay as they are."""


def cut_along(call: Captured, axes: Sequence[Axis]) -> Captured:
    """Return a call with few places along each of some axes."""
    for axis in axes:
        count = max(WANTED // max(axis.size_of_one_place(call), 1), LEAST_KEPT)
        if count < axis.length(call):
            call = axis.keeping(call, axis.telling_places(call, count))
    return call


def free_axes(call: Captured, run: RunReference, wanted: int = WANTED) -> list[Axis]:
    """Return axes that may be cut, until the call has no more than a `wanted` number of elements."""
    axes: list[Axis] = []
    while call.size > wanted and len(axes) < MAX_AXES:
        candidates = (axis for axis in _candidates(call) if axis not in axes)
        axis = next((axis for axis in islice(candidates, MAX_TRIES) if is_free(axis, call, run)), None)
        if axis is None:
            break
        axes.append(axis)
        call = cut_along(call, [axis])
    return axes


def is_free(axis: Axis, call: Captured, run: RunReference) -> bool:
    """Return whether the reference gives the same for some places as for each half of them."""
    some = axis.keeping(call, axis.telling_places(call, LEAST_KEPT))
    halves = [np.arange(start, axis.length(some), 2) for start in (0, 1)]
    try:
        results = run(some)
        for half in halves:
            for (position, whole), (_, part) in zip(results, run(axis.keeping(some, half)), strict=True):
                dimension = axis.dimensions[position]
                if dimension is None or not _are_equal(whole.values.take(half, dimension), part.values):
                    return False
    except Exception:
        return False
    tensors = some.tensors
    return bool(results) and all(result.values.shape == tensors[position].array.shape for position, result in results)


def _candidates(call: Captured) -> Iterator[Axis]:
    """Yield the axes of the first result, and first those that leave the fewest elements."""
    shapes = [held.array.shape for held in call.tensors]
    first = len(call.inputs)
    axes = []
    for dimension, length in enumerate(shapes[first] if first < len(shapes) else ()):
        if length > 2 * LEAST_KEPT:
            options = [_alike(shape, length, dimension - len(shapes[first])) for shape in shapes]
            options[first] = [dimension]
            axes += [Axis(dimensions) for dimensions in islice(product(*options), MAX_TRIES)]
    with_input = [axis for axis in axes if any(dimension is not None for dimension in axis.dimensions[:first])]
    return iter(sorted(with_input, key=lambda axis: _left_by(axis, call)))


def _alike(shape: tuple[int, ...], length: int, from_the_end: int) -> list[int | None]:
    """Return a shape's dimensions of some length, first the one that broadcasting would match, and then None."""
    dimensions = [dimension for dimension, size in enumerate(shape) if size == length]
    return [*sorted(dimensions, key=lambda dimension: dimension - len(shape) != from_the_end), None]


def _left_by(axis: Axis, call: Captured) -> int:
    return call.size - axis.size_of_one_place(call) * (axis.length(call) - 2 * LEAST_KEPT)


def _taken(held: Held, dimension: int, places: Array) -> Held:
    extremes = []
    for index in held.extremes:
        if index[dimension] in places:
            extremes.append(
                [*index[:dimension], int(np.searchsorted(places, index[dimension])), *index[dimension + 1 :]]
            )
    # `take` would first make a dense copy of all of a strided array.
    return replace(
        held, array=np.ascontiguousarray(held.array[(slice(None),) * dimension + (places,)]), extremes=extremes
    )


def _are_equal(left: Array, right: Array) -> bool:
    """Return whether two results of the reference differ by no more than the order of a sum explains."""
    if left.shape != right.shape:
        return False
    scale = float(np.abs(left[np.isfinite(left)].astype(np.float64)).max(initial=0))
    return math.isfinite(scale) and np.allclose(left, right, rtol=1e-6, atol=1e-9 * scale, equal_nan=True)
