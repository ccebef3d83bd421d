"""Awkward values for a pointwise op: each class at a short length, and beyond the vector width."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Sample
from opgate.catalog.generate.base import bounds_of, derived, domain_of, holding, within
from opgate.engine.tensors import BITS, FP8
from opgate.model import DType

BODY = 64
"""The elements of the widest vector."""
SHORT = 3
"""Fewer elements than any vector has."""
MAX_SHORT = 3
"""The short samples of one class."""

_FP32_LADDER = {
    "bottom": (1e-30, 1e-20),
    "tiny": (1e-12, 1e-7, 1e-4),
    "large": (17, 50, 100, 800),
    "huge": (1e4, 3e6),
    "top": (1e12, 1e20, 1e36),
}
LADDERS = {
    DType.FP64: {**_FP32_LADDER, "bottom": (1e-200, 1e-50, 1e-20), "top": (1e20, 1e50, 1e160, 1e300)},
    DType.FP32: _FP32_LADDER,
    DType.BF16: _FP32_LADDER,
    DType.FP16: {
        "bottom": (2e-4, 4e-3),
        "tiny": (0.02,),
        "large": (17, 50, 100, 800),
        "huge": (4e3, 2e4),
        "top": (6e4,),
    },
    DType.FP8_E4M3: {"bottom": (2**-9, 7 * 2**-9), "tiny": (2**-6,), "large": (18, 52, 104), "top": (256, 448)},
    DType.FP8_E5M2: {"bottom": (2**-16, 3 * 2**-16), "tiny": (2**-6,), "large": (20, 96, 768), "top": (57344,)},
}
FORWARD_ONLY = ("bottom", "last_digit")
"""Near the bottom of the range, the inner terms of any derivative's formula underflow."""

Point = tuple[float, ...]
"""One number for each input that is varied."""


def samples(base: Case) -> Iterator[Sample]:
    """Yield the samples of each class of values."""
    varied = [position for position in range(len(base.inputs)) if bounds_of(base, position)]
    for name, numbers in _classes(base).items():
        points = [point for point in _points(base, varied, name, numbers) if _is_in_domain(base, varied, point)]
        if not points:
            continue
        triples = [points[start : start + SHORT] for start in range(0, len(points), SHORT)]
        for number, triple in enumerate(triples[:: math.ceil(len(triples) / MAX_SHORT)]):
            yield _sample(base, f"{name}_short{number}", varied, triple, name)
        body = (points * BODY)[: BODY * math.ceil(len(points) / BODY)]
        yield replace(_sample(base, f"{name}_wide", varied, body + body[:SHORT], name), tail=SHORT, cotangent=1.5)


def _classes(base: Case) -> dict[str, Sequence[float]]:
    dtype = base.dtype
    if dtype is DType.BOOL:
        return {}
    if not dtype.is_float:
        least = np.iinfo(dtype.value).min
        return {"extreme": _integer_extremes(dtype), "least": [least] if least else []}
    classes: dict[str, Sequence[float]] = {"zero": (0.0,)}
    if domain_of(base).special:
        classes |= {"nan": (math.nan,), "infinite": (math.inf, -math.inf)}
    for name, magnitudes in LADDERS[dtype].items():
        classes[name] = [sign * magnitude for magnitude in magnitudes for sign in (1, -1)]
    if domain_of(base).accuracy == "exact":
        odd = 2.0 ** (BITS[dtype] - 1) + 1
        below_half = 0.5 - 2.0 ** -(BITS[dtype] + 1)
        classes["last_digit"] = (odd, -odd, below_half, -below_half, odd / 2, -odd / 2)
    return classes


def _integer_extremes(dtype: DType) -> list[int]:
    """Return the range's ends, and numbers that a float cannot hold. The least is a class of its own: it may trap."""
    limits = np.iinfo(dtype.value)
    magnitudes = [each for each in (2**53 + 1, 2**31 + 1, 2**24 + 1, limits.max, limits.max // 2) if each <= limits.max]
    return [sign * magnitude for magnitude in magnitudes for sign in (1, -1) if sign * magnitude > limits.min]


def _points(base: Case, varied: Sequence[int], name: str, numbers: Sequence[float]) -> Iterator[Point]:
    """Yield each number in each input beside usual numbers in the others, and then beside the class's own."""
    if len(varied) < 2:
        yield from product(numbers if varied else ())
        return
    usual: Sequence[float] = (1.25, -0.75) if base.dtype.is_float else (3, -2, 1)
    if name in ("huge", "top"):
        usual = (*usual, LADDERS[base.dtype]["tiny"][-1])
    if name == "least":
        usual = (-1, *usual)  # the quotient of these two does not fit
    for partner, number in product(usual, numbers):
        for position in range(len(varied)):
            yield tuple(number if other == position else partner for other in range(len(varied)))
    for first, rest in product(numbers, numbers):
        yield first, *[rest] * (len(varied) - 1)


def _is_in_domain(base: Case, varied: Sequence[int], point: Point) -> bool:
    for position, number in zip(varied, point, strict=True):
        bounds = bounds_of(base, position)
        is_unsigned = base.inputs[position].dtype is DType.UINT8
        if bounds is None or not within(np.array(float(number)), bounds) or (is_unsigned and number < 0):
            return False
    return True


def _sample(base: Case, name: str, varied: Sequence[int], points: Sequence[Point], class_name: str) -> Sample:
    inputs = []
    for position, spec in enumerate(base.sample.inputs):
        if position in varied:
            values = np.array([point[varied.index(position)] for point in points])
        else:  # with a period that divides the body, so that the tail repeats the start
            values = np.resize(np.resize(base.values[position], 4), len(points))
        inputs.append(replace(holding(spec, values), distinct=False))
    sample = derived(base, name, Generated.VALUES, inputs)
    leaves_no_room = class_name == "top" and base.dtype in (DType.FP16, *FP8)  # for the gradient that flows in
    return sample.forward_only() if class_name in FORWARD_ONLY or leaves_no_room else sample
