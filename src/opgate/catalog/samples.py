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
    """Edge samples in which each dimension in turn has the size 0, and then 1. `make` takes the sizes."""
    for size in (0, 1):
        for n in range(len(dimensions)):
            made = make(*dimensions[:n], size, *dimensions[n + 1 :])
            yield sample(f"{'empty' if size == 0 else 'one'}_dim{n}", *made.inputs, **made.attrs).edge()


def shapes(*ordinary: Sample, **options: Any) -> list[Sample]:
    """Add to ordinary samples of one input the edges of an op that takes any shape. `options` are `tensor`'s."""
    first, draw = ordinary[0], partial(tensor, **options)
    edges = [sample("scalar", draw()), sample("off_width", draw(OFF_WIDTH))]
    edges += [sample("empty", draw(2, 0)), sample("ones", draw(1, 1))]
    return [*ordinary, *(each.given(**first.attrs).edge() for each in edges), first.strided()]


def unary(low: float | None = None, high: float | None = None, special: bool = False, **attrs: Any) -> Samples:
    """For an elementwise op. `special` adds NaN and the infinities, for an op that defines them."""
    draw = partial(tensor, low=low, high=high)
    samples = shapes(
        sample("matrix", draw(5, 16), **attrs), sample("4d", draw(2, 3, 4, 5), **attrs), low=low, high=high
    )
    specials = [sample("special", tensor(values=SPECIALS), **attrs).edge().forward_only()] * special
    return lambda dtype: samples + specials * dtype.is_float


def binary(
    left: dict[str, Any] | None = None, right: dict[str, Any] | None = None, special: bool = False, **attrs: Any
) -> Samples:
    """For an elementwise op that broadcasts. `left` and `right` are `tensor`'s options for the operands."""

    def pair(name: str, x: tuple[int, ...], y: tuple[int, ...]) -> Sample:
        return sample(name, tensor(*x, **left or {}), tensor(*y, **right or {}), **attrs)

    ordinary = [pair("same_shape", (5, 16), (5, 16)), pair("broadcast_right", (2, 3, 8), (8,))]
    edges = [
        pair("broadcast_left", (8,), (2, 3, 8)),
        pair("broadcast_both", (3, 1), (1, 4)),
        pair("scalars", (), ()),
        pair("scalar_right", (3, 4), ()),
        pair("empty", (2, 0), (2, 0)),
        pair("empty_broadcast", (0, 3), (1, 3)),
        pair("off_width", (OFF_WIDTH,), (OFF_WIDTH,)),
    ]
    samples = [*ordinary, *(each.edge() for each in edges), ordinary[0].strided()]
    crossed = tensor(values=np.repeat(SPECIALS, len(SPECIALS))), tensor(values=np.tile(SPECIALS, len(SPECIALS)))
    specials = [sample("special", *crossed, **attrs).edge().forward_only()] * special
    return lambda dtype: samples + specials * dtype.is_float


def extended(samples: Samples, *more: Sample) -> Samples:
    """The same samples, and `more` in the float dtypes."""
    return lambda dtype: [*samples(dtype), *more * dtype.is_float]


def off_kinks(samples: Samples) -> Samples:
    """Keep drawn floats below 8 away from the multiples of a quarter, on which rounding to bf16 often lands them."""

    def moved(spec: Input) -> Input:
        if spec.values is not None:
            return spec
        low, high = -2 if spec.low is None else spec.low, 2 if spec.high is None else spec.high
        # Steps of the golden ratio cover the range evenly at any size.
        spread = low + (high - low) * (np.arange(1, math.prod(spec.shape) + 1) * (5**0.5 - 1) / 2 % 1)
        quarters, rest = np.divmod(spread * 4, 1)
        return replace(spec, values=((quarters + 0.25 + rest / 2) / 4).reshape(spec.shape))

    return lambda dtype: [
        replace(each, inputs=tuple(map(moved, each.inputs))) if dtype.is_float else each for each in samples(dtype)
    ]
