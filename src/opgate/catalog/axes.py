"""The axes of a sample that may take other lengths, and the sample at such a length. Its reference shows them.

Unless the entry's `Domain` says that an axis may grow, the kernel must first give outputs of the right shape at twice
the axis's length. While one axis is long, the others are made short.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, product

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Input
from opgate.catalog.generate.base import domain_of, holding, reshaped
from opgate.catalog.generate.shapes import takes_any_shape
from opgate.catalog.usable import INDICES, is_drawn, is_usable
from opgate.engine.checks.size_table import ODD
from opgate.engine.tensors import Array

Place = tuple[int, int]
"""The position of an input, and one of its dimensions."""
Places = frozenset[Place]
"""An axis: the places that must have one length, as a product's K has."""

MAX_TRIES = 40
CHEAP_ELEMENTS = 1 << 12
"""The other axes are made shorter until no input is larger, as far as the op allows."""
MAX_INPUT = 5 << 17
VECTOR = 8
"""The length of an axis that the kernel takes no shorter, as where it loads whole vectors."""
MAX_SQUARE = 130
"""The longest side of a square input, whose reference may take cubic time."""


@dataclass(frozen=True)
class Axes:
    """The axes of one sample."""

    base: Case
    kernel_agrees: Callable[[Case], bool]
    """Tries a small case. A binding may hold a size that the reference does not know of."""
    kernel_answers: Callable[[Case], bool]
    """The same, for the outputs' shapes alone. Wrong values at a longer axis are a fault, and no sign of a limit."""

    @cached_property
    def free(self) -> list[Places]:
        """Return those that may grow, the outermost first."""
        found: list[Places] = []
        for place in self._places:
            if not any(place in axis for axis in found):
                candidates = islice(self._candidates(place, found), MAX_TRIES)
                found += islice(filter(self._can_grow, candidates), 1)
        in_proportion = frozenset(place for place in self._places if self.is_last(frozenset([place])))
        if len(in_proportion) > 1 and not any(axis & in_proportion for axis in found) and self._can_grow(in_proportion):
            found.append(in_proportion)  # as a rotary embedding's tables are half as wide as its input
        return found

    def length(self, axis: Places) -> int:
        """Return an axis's length in the sample. Where its places keep a proportion, that is the shortest one's."""
        return min(self._places[place] for place in axis)

    def is_even(self, axis: Places) -> bool:
        """Return whether all places of an axis have one length."""
        return all(self._places[place] == self.length(axis) for place in axis)

    def is_last(self, axis: Places) -> bool:
        """Return whether an axis is the innermost of some input."""
        return any(self._from_the_end(place) == 0 for place in axis)

    def at(self, axis: Places, length: int, rows: int, may_be_single: bool) -> Case | None:
        """Return the sample with an axis at a length, or None if the op does not take that.

        The innermost of the other axes keeps `rows`. With `may_be_single`, the rest may get the length 1.
        """
        if length > MAX_SQUARE and len(dict(axis)) < len(axis):
            return None
        if length == 0 and (0, 0) not in axis:  # a batch may be empty, and no layer is
            return None
        if 0 < length < VECTOR and not self._usable(axis, ODD):  # halves of 1 and 2 would broadcast, and hide a limit
            return None
        others = [other for other in self.free if other != axis]
        for lengths in [self._cheapest(axis, length, others, rows, may_be_single), {axis: length}]:
            for far in (axis, None) if self._takes_far_indices(axis) else (None,):
                case = self._resized(lengths, length, far)
                if case and is_usable(case):
                    return case
        return None

    def all_inner_at(self, length: int) -> Case | None:
        """Return the sample with the last two axes of each input at one length, where a tile has two tails."""
        inner = [axis for axis in self.free if any(self._from_the_end(place) < 2 for place in axis)]
        # With every axis at one length, nothing could tell that repeated indices collide.
        inner = [
            axis
            for axis in inner
            if all(self.base.sample.inputs[position].dtype not in INDICES for position, _ in axis)
        ]
        if len(inner) < 2 or not VECTOR <= length <= MAX_SQUARE:
            return None
        outer = {axis: 2 for axis in self.free if axis not in inner and self.length(axis) > 2 and self._takes(axis, 2)}
        case = self._resized(outer | dict.fromkeys(inner, length), length, None)
        return case if case and is_usable(case) else None

    def _from_the_end(self, place: Place) -> int:
        position, dimension = place
        return len(self.base.shapes[position]) - 1 - dimension

    def _cheapest(
        self, axis: Places, length: int, others: Sequence[Places], rows: int, may_be_single: bool
    ) -> dict[Places, int]:
        """Return an axis's length, and those of the others once they are short enough."""
        lengths = {axis: length}
        singles = others[: len(others) + 1 - rows] if may_be_single else []
        for axes, short in ((others, 3), (others, 2), (singles, 1)):
            is_hopeless = short == 3 and length * 3 > CHEAP_ELEMENTS
            if (self._largest(lengths) > CHEAP_ELEMENTS or rows == 1) and not is_hopeless:
                lengths |= {other: short for other in axes if short < self.length(other) and self._takes(other, short)}
        for other in others if self._largest(lengths) > MAX_INPUT else ():
            if other not in lengths and self.length(other) > VECTOR and self._takes(other, VECTOR):
                lengths[other] = VECTOR
        return lengths

    @cached_property
    def _places(self) -> dict[Place, int]:
        places = {}
        for position, shape in enumerate(self.base.shapes):
            if not self.base.sample.inputs[position].compute:
                places.update({(position, dimension): length for dimension, length in enumerate(shape) if length > 1})
        return places

    def _candidates(self, place: Place, taken: Sequence[Places]) -> Iterator[Places]:
        """Yield sets of places that are as long as one, the smallest first, with and without the float vectors."""
        alike = [other for other, length in self._places.items() if length == self._places[place]]
        alike = [other for other in alike if not any(other in axis for axis in taken)]
        inputs = self.base.inputs
        vectors = {other for other in alike if inputs[other[0]].values.ndim == 1 and inputs[other[0]].dtype.is_float}
        positions = sorted({other[0] for other in alike if other not in vectors} - {place[0]})
        options = [[None, *(other for other in alike if other[0] == position)] for position in positions]
        picks = [{place, *filter(None, picked)} for picked in islice(product(*options), 256)]
        for picked in sorted(picks, key=len):
            # A reference may ignore a vector that the kernel reads, as with running statistics.
            yield from dict.fromkeys([frozenset(picked | vectors), frozenset(picked)])
        yield frozenset(alike)

    def _can_grow(self, axis: Places) -> bool:
        position, dimension = min(axis)
        is_of_one_filter = position > 0 and len(dict(axis)) == 1 and len(self.base.shapes[position]) >= 4
        if is_of_one_filter and dimension > 1:  # a binding often repeats the window's size
            return False
        longer = self._usable(axis, 2 * self.length(axis))
        return longer is not None and (self._is_declared(axis) or self.kernel_answers(longer))

    def _is_declared(self, axis: Places) -> bool:
        """Return whether the entry's domain says that an axis may grow."""
        if takes_any_shape(self.base):
            return True
        alike = [place for place, length in self._places.items() if length == self.length(axis)]
        are_drawn = all(is_drawn(self.base.sample.inputs[position]) for position, _ in axis)
        return domain_of(self.base).shapes == "sizes" and len(alike) == len(axis) and are_drawn

    def _usable(self, axis: Places, length: int) -> Case | None:
        case = self._resized({axis: length}, 0, None)
        return case if case and is_usable(case) else None

    def _takes(self, axis: Places, length: int) -> bool:
        if (axis, length) not in self._taken:
            case = self._usable(axis, length)
            self._taken[axis, length] = case is not None and (takes_any_shape(self.base) or self.kernel_agrees(case))
        return self._taken[axis, length]

    @cached_property
    def _taken(self) -> dict[tuple[Places, int], bool]:
        return {}

    def _shapes(self, lengths: Mapping[Places, int]) -> list[tuple[int, ...]]:
        shapes = [list(shape) for shape in self.base.shapes]
        for axis, length in lengths.items():
            for position, dimension in axis:
                shapes[position][dimension] = length * self._places[position, dimension] // self.length(axis)
        return [tuple(shape) for shape in shapes]

    def _largest(self, lengths: Mapping[Places, int]) -> int:
        return max(map(math.prod, self._shapes(lengths)))

    def _indices_into(self, axis: Places) -> list[int]:
        """Return the positions of the inputs that may hold places along an axis."""
        positions = []
        for position, (spec, values) in enumerate(zip(self.base.sample.inputs, self.base.values, strict=True)):
            is_index = spec.dtype in INDICES and values.size > 0 and not spec.compute
            if is_index and not _are_offsets(values) and values.min() >= 0 and values.max() < self.length(axis):
                positions.append(position)
        return positions

    def _takes_far_indices(self, axis: Places) -> bool:
        longer = {axis: 2 * self.length(axis)}
        case = self._resized(longer, 0, axis) if self._indices_into(axis) else None
        return case is not None and is_usable(case) and self.kernel_agrees(case)

    def _resized(self, lengths: Mapping[Places, int], long_axis: int, far: Places | None) -> Case | None:
        """Return the sample with other lengths. Indices into the axis `far` move to its end."""
        if self._largest(lengths) > MAX_INPUT:
            return None
        base = self.base
        inputs: list[Input] = []
        for position, shape in enumerate(self._shapes(lengths)):
            spec, values = base.sample.inputs[position], base.inputs[position].values
            if spec.compute or is_drawn(spec):
                inputs.append(reshaped(spec, shape))
                continue
            if shape != values.shape and _is_in_order(values) and not takes_any_shape(base):
                return None
            if far and position in self._indices_into(far):
                values = np.where(values > 0, values + lengths[far] - self.length(far), 0)
            repeated = values[np.ix_(*(np.arange(new) % old for new, old in zip(shape, values.shape, strict=True)))]
            inputs.append(holding(spec, np.asarray(repeated)))
        sample = replace(base.sample.edge(), inputs=tuple(inputs), generated=Generated.SIZE, long_axis=long_axis)
        return Case(base.op, sample, base.dtype)


def with_values(case: Case, arrays: Sequence[Array]) -> Case | None:
    """Return a resized sample with these inputs, or None if the op does not take them."""
    inputs = tuple(holding(spec, values) for spec, values in zip(case.sample.inputs, arrays, strict=True))
    other = replace(case, sample=replace(case.sample, inputs=inputs))
    return other if is_usable(other) and not case.has_computed_inputs else None


def _are_offsets(values: Array) -> bool:
    return values.size > 1 and values.flat[0] == 0 and _is_in_order(values)


def _is_in_order(values: Array) -> bool:
    """Return whether listed values never fall. They may be offsets or boundaries, which cannot be repeated."""
    return values.dtype != bool and not (np.diff(values.ravel()) < 0).any()
