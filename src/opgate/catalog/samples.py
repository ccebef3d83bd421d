"""Sample generators that op families share. Each gives ordinary samples first, then those where kernels break."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog.entry import Input, Sample, sample, tensor
from opgate.model import DType

Samples = Callable[[DType], list[Sample]]
OFF_WIDTH = 67
"""One full vector of the widest kind, 64 bytes of int8, and a tail."""
SPECIALS = (np.nan, np.inf, -np.inf, 0.0, 1.5, -1.5)


def sizes(make: Callable[..., Sample], *dimensions: int) -> Iterator[Sample]:
    """Yield edge samples in which each dimension in turn has the size 0, and then 1. `make` takes the sizes."""
    for label, size in (("empty", 0), ("one", 1)):
        for axis in range(len(dimensions)):
            resized = list(dimensions)
            resized[axis] = size
            made = make(*resized)
            yield sample(f"{label}_dim{axis}", *made.inputs, **made.attrs).edge()


def shapes(*ordinary: Sample, **options: Any) -> list[Sample]:
    """Add to ordinary samples of one input the edges of an op that takes any shape. `options` are `tensor`'s."""
    first = ordinary[0]
    draw = partial(tensor, **options)
    edge_shapes = [
        sample("scalar", draw()),
        sample("off_width", draw(OFF_WIDTH)),
        sample("empty", draw(2, 0)),
        sample("ones", draw(1, 1)),
    ]
    edges = [edge.given(**first.attrs).edge() for edge in edge_shapes]
    return [*ordinary, *edges, first.strided()]


def unary(low: float | None = None, high: float | None = None, special: bool = False, **attrs: Any) -> Samples:
    """Return the samples of an elementwise op. `special` adds NaN and the infinities, for an op that defines them."""
    draw = partial(tensor, low=low, high=high)
    ordinary = [sample("matrix", draw(5, 16), **attrs), sample("4d", draw(2, 3, 4, 5), **attrs)]
    samples = _in_every_dtype(shapes(*ordinary, low=low, high=high))
    if not special:
        return samples
    special_values = sample("special", tensor(values=SPECIALS), **attrs)
    return extended(samples, special_values.edge().forward_only())


def binary(
    left: dict[str, Any] | None = None, right: dict[str, Any] | None = None, special: bool = False, **attrs: Any
) -> Samples:
    """Return the samples of an elementwise op that broadcasts. `left` and `right` are options for `tensor`."""

    left_options = left or {}
    right_options = right or {}

    def pair(name: str, left_shape: tuple[int, ...], right_shape: tuple[int, ...]) -> Sample:
        return sample(name, tensor(*left_shape, **left_options), tensor(*right_shape, **right_options), **attrs)

    ordinary = [pair("same_shape", (5, 16), (5, 16)), pair("broadcast_right", (2, 3, 8), (8,))]
    edge_shapes = [
        pair("broadcast_left", (8,), (2, 3, 8)),
        pair("broadcast_both", (3, 1), (1, 4)),
        pair("scalars", (), ()),
        pair("scalar_right", (3, 4), ()),
        pair("empty", (2, 0), (2, 0)),
        pair("empty_broadcast", (0, 3), (1, 3)),
        pair("off_width", (OFF_WIDTH,), (OFF_WIDTH,)),
    ]
    edges = [edge.edge() for edge in edge_shapes]
    samples = _in_every_dtype([*ordinary, *edges, ordinary[0].strided()])
    if not special:
        return samples
    # Each special value meets every other.
    left_specials = tensor(values=np.repeat(SPECIALS, len(SPECIALS)))
    right_specials = tensor(values=np.tile(SPECIALS, len(SPECIALS)))
    special_values = sample("special", left_specials, right_specials, **attrs)
    return extended(samples, special_values.edge().forward_only())


def extended(samples: Samples, *more: Sample) -> Samples:
    """Return `samples`, with `more` added in the float dtypes."""

    def for_dtype(dtype: DType) -> list[Sample]:
        if dtype.is_float:
            return [*samples(dtype), *more]
        return list(samples(dtype))

    return for_dtype


def off_kinks(samples: Samples) -> Samples:
    """Keep drawn floats below 8 away from the multiples of a quarter, on which rounding to bf16 often lands them."""

    def for_dtype(dtype: DType) -> list[Sample]:
        if not dtype.is_float:
            return list(samples(dtype))
        moved = []
        for original in samples(dtype):
            inputs = tuple(_between_quarters(spec) for spec in original.inputs)
            moved.append(replace(original, inputs=inputs))
        return moved

    return for_dtype


def _between_quarters(spec: Input) -> Input:
    """Replace a drawn input with fixed values, each in the middle half of the gap between two quarters."""
    if spec.values is not None:
        return spec
    low = -2 if spec.low is None else spec.low
    high = 2 if spec.high is None else spec.high
    # Steps of the golden ratio cover the range evenly at any size.
    steps = np.arange(1, math.prod(spec.shape) + 1)
    fractions = (steps * (5**0.5 - 1) / 2) % 1
    spread = low + (high - low) * fractions
    quarters, rest = np.divmod(spread * 4, 1)
    values = (quarters + 0.25 + rest / 2) / 4
    return replace(spec, values=values.reshape(spec.shape))


def _in_every_dtype(samples: list[Sample]) -> Samples:
    return lambda dtype: list(samples)
