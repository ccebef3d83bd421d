"""Special functions, and the elementwise ops that are less common."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import INTS, NUMBERS, Array, Aten, Domain, DType, Op, sample, tensor
from opgate.catalog.ops.activation import curve
from opgate.catalog.ops.binary import apart, drawn_from
from opgate.catalog.ops.unary import erf, rounding
from opgate.catalog.ranges import EXACT, RELATIVE
from opgate.catalog.samples import binary, unary

smooth = partial(Op, grad=True, pointwise=True)
ANGLES = (np.arange(160) + 0.5) * np.pi / 160
"""The midpoint rule is exact to the last digit for a periodic function, as long as it has more points than waves."""


def lgamma(x: Array) -> Array:
    return np.asarray(np.vectorize(math.lgamma, otypes=[np.float64])(x))


def digamma(x: Array) -> Array:
    """The asymptotic series at x + 16, and the recurrence from there back to x."""
    far = x + 16
    series = sum(weight / far ** (2 * n) for n, weight in enumerate([1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132], 1))
    return np.asarray(np.log(far) - 0.5 / far - series - sum(1 / (x + n) for n in range(16)))


def erfinv(y: Array) -> Array:
    x = np.zeros_like(y)
    for _ in range(12):  # Newton's method
        x = x - (erf(x) - y) * np.exp(x * x) * math.sqrt(math.pi) / 2
    return x


def scaled_bessel(order: int, x: Array) -> Array:
    """The modified Bessel function of the first kind, divided by exp(|x|)."""
    waves = np.exp(x[..., None] * np.cos(ANGLES) - np.abs(x[..., None])) * np.cos(order * ANGLES)
    return np.asarray(waves.mean(-1))


def bessel(order: int, x: Array) -> Array:
    return np.asarray(scaled_bessel(order, x) * np.exp(np.abs(x)))


def special(name: str, function: Callable[..., Any], low: float, high: float, **options: Any) -> Op:
    return smooth(name, function, unary(low, high), paddle=name, **options)


def bits(name: str, function: Callable[..., Any]) -> Op:
    return Op(name, function, binary(), dtypes=INTS, paddle=name, torch=name, pointwise=True)


def shift(name: str, function: Callable[..., Any]) -> Op:
    samples = binary({"low": 0}, {"low": 0, "high": 3})
    return replace(bits(name, function), samples=samples, domain=Domain(values=[(0, math.inf), (0, 7)]))


WIDE = (DType.FP64, DType.FP32)
"""torch has the gradients of the first order only in these."""
POSITIVE = Domain(values=[(1e-20, 1e20)], special=False)
WITHIN_THE_RULE = Domain(values=[(1e-5, 80)], special=False)
APART = drawn_from(apart, binary())
LERPS = [sample("matrix", tensor(3, 8), tensor(3, 8), tensor(3, 8, low=0, high=1, grad=False))]
MASKED = [sample("matrix", tensor(4, 5), tensor(4, 5, dtype=DType.BOOL), value=3)]

OPS = [
    special("lgamma", lgamma, 2.5, 6, torch="lgamma", domain=POSITIVE),
    special("gammaln", lgamma, 2.5, 6, domain=POSITIVE),
    special("digamma", digamma, 2, 6, torch="digamma", domain=POSITIVE),
    special("erfinv", erfinv, -0.8, 0.8, torch="erfinv", domain=Domain(values=[(-0.9, 0.9)], accuracy="relative")),
    special("i0", partial(bessel, 0), 0.25, 4, torch="i0", domain=WITHIN_THE_RULE),
    special("i1", partial(bessel, 1), 0.25, 4, torch="special_i1", dtypes=WIDE, domain=WITHIN_THE_RULE),
    special("i0e", partial(scaled_bessel, 0), 0.25, 4, torch="special_i0e", domain=WITHIN_THE_RULE),
    special("i1e", partial(scaled_bessel, 1), 0.25, 1, torch="special_i1e", dtypes=WIDE, domain=WITHIN_THE_RULE),
    special("logit", lambda x: np.log(x) - np.log1p(-x), 0.1, 0.9, torch=Aten("logit", grad="logit_backward")),
    smooth(
        "stanh",
        lambda x, scale_a, scale_b: scale_b * np.tanh(scale_a * x),
        unary(scale_a=0.5, scale_b=1.5),
        paddle="stanh",
    ),
    smooth(
        "thresholded_relu",
        lambda x, threshold, value: np.where(x <= threshold, value, x),
        curve(threshold=0.5, value=-1.5),
        paddle="nn.functional.thresholded_relu",
        torch="threshold",
    ),
    replace(rounding("rint", np.rint), paddle="_C_ops.rint", torch=None),
    smooth("atan2", np.arctan2, APART, paddle="atan2", torch="atan2", domain=RELATIVE),
    smooth("copysign", np.copysign, APART, paddle="copysign", torch="copysign", domain=EXACT),
    Op(
        "heaviside",
        np.heaviside,
        APART,
        dtypes=NUMBERS,
        paddle="heaviside",
        torch="heaviside",
        pointwise=True,
        domain=Domain(special=False),
    ),
    smooth(
        "lerp",
        lambda x, y, weight: x + weight * (y - x),
        LERPS,
        paddle="lerp",
        torch="lerp",
        domain=Domain(special=False),
    ),
    smooth(
        "masked_fill",
        lambda x, mask, value: np.where(mask, value, x),
        MASKED,
        dtypes=NUMBERS,
        paddle="masked_fill",
        torch=Aten("masked_fill", lambda t, x, mask, value: x.clone().masked_fill_(mask, value)),
        domain=EXACT,
    ),
    Op("conj", np.copy, unary(), dtypes=NUMBERS, paddle="conj", pointwise=True, domain=EXACT),
    bits("bitwise_and", np.bitwise_and),
    bits("bitwise_or", np.bitwise_or),
    bits("bitwise_xor", np.bitwise_xor),
    Op("bitwise_not", np.invert, unary(), dtypes=INTS[:-1], paddle="bitwise_not", torch="bitwise_not", pointwise=True),
    shift("bitwise_left_shift", np.left_shift),
    shift("bitwise_right_shift", np.right_shift),
]
