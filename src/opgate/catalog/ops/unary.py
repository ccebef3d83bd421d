"""Elementwise maths on one operand, casts and copies."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, REALS, Array, Aten, Case, Domain, DType, Op, Sample, old_op, sample, tensor
from opgate.catalog.ranges import EXACT, RELATIVE
from opgate.catalog.samples import SPECIALS, Samples, extended, off_kinks, shapes, unary

elementwise = partial(Op, grad=True, pointwise=True, dtypes=NUMBERS)
GRAPH_MODES = ("static", "to_static", "inference")


def erf(x: Array) -> Array:
    return np.asarray(np.vectorize(math.erf, otypes=[np.float64])(x))


def real(name: str, function: Callable[[Array], Any], low: float = -2, high: float = 2, grad: str | None = None) -> Op:
    """A function that both frameworks call `name`, and that gives fp32 for integers. `grad` is torch's kernel."""
    floats, whole = unary(low, high, special=True), unary(math.floor(low), math.ceil(high))
    return elementwise(
        name,
        lambda x: function(x.astype(np.float64)),
        lambda dtype: (floats if dtype.is_float else whole)(dtype),
        dtypes=REALS,
        paddle=name,
        torch=Aten(name, grad=grad),
        out=lambda dtype: dtype if dtype.is_float else DType.FP32,
        domain=Domain(values=[(-math.inf, math.inf)], accuracy="relative"),
    )


def near_zero(name: str, function: Callable[[Array], Any], low: float) -> Op:
    """A function that exists to be exact where adding or subtracting 1 would lose the digits."""
    op = real(name, function, low)
    tiny = sample("tiny", tensor(8, low=2e-4, high=4e-4)).edge().forward_only()
    return replace(op, samples=extended(op.samples_for, tiny))


STEPPED = off_kinks(unary(-6, 6, special=True))
HALVES = sample("halves", tensor(values=[-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, 3.0])).edge().forward_only()
HUGE = sample("huge", tensor(values=[3e9, -3e9, 1e19, -1e19])).edge().forward_only()


def rounding(name: str, function: Callable[[Array], Any]) -> Op:
    def reference(x: Array) -> Any:
        return function(x) if x.dtype.kind == "f" else x  # NumPy would round an integer through a float

    return elementwise(name, reference, extended(STEPPED, HALVES, HUGE), paddle=name, torch=name, domain=EXACT)


def predicate(name: str, function: Callable[[Array], Any], torch: str | None) -> Op:
    def samples(dtype: DType) -> list[Sample]:
        return shapes(sample("mixed", tensor(2, 3, values=SPECIALS) if dtype.is_float else tensor(2, 3)))

    return Op(name, function, samples, dtypes=NUMBERS, paddle=name, torch=torch, pointwise=True)


def clip(x: Array, min: float | None, max: float | None) -> Array:
    return np.asarray(np.clip(x, min, max))


def clip_samples(dtype: DType) -> list[Sample]:
    low, high = (-0.75, 1.25) if dtype.is_float else (2, 6)
    sides = [sample("no_min", tensor(3, 8), min=None, max=high), sample("no_max", tensor(3, 8), min=low, max=None)]
    bounded = unary(special=True, min=low, max=high)(dtype)
    narrow = [sample("no_float32", tensor(8), min=-0.1, max=0.1).edge(main_modes=True)] * (dtype is DType.FP64)
    return [*bounded, *(each.edge() for each in sides), *narrow]


def scale(x: Array, scale: float, bias: float, bias_after_scale: bool = True) -> Array:
    return x * scale + bias if bias_after_scale else (x + bias) * scale


def scale_samples(dtype: DType) -> list[Sample]:
    factor, bias = (-1.5, 0.75) if dtype.is_float else (3.0, 2.0)
    before = sample("bias_first", tensor(3, 8), scale=factor, bias=bias, bias_after_scale=False)
    narrow = [sample("no_float32", tensor(8), scale=0.1, bias=0.3).edge(main_modes=True)] * (dtype is DType.FP64)
    return [*unary(special=True, scale=factor, bias=bias)(dtype), before, *narrow]


def pow_samples(dtype: DType) -> list[Sample]:
    cubes = unary(-4, 4, special=True, y=3.0 if dtype.is_float else 3)(dtype)
    if not dtype.is_float:
        return [*cubes, sample("zeroth", tensor(8), y=0).edge()]
    positive = tensor(3, 8, low=0.25, high=3)
    exponents = {"zeroth": 0.0, "first": 1.0, "squared": 2.0, "root": 0.5, "negative": -2.0, "no_float32": 0.3}
    edges = [sample(name, positive, y=y).edge() for name, y in exponents.items()]
    return [*cubes, sample("fraction", positive, y=1.75), *edges]


def cast(x: Array, dtype: DType) -> Array:
    return x != 0 if dtype is DType.BOOL else x.astype(np.float64 if dtype.is_float else np.int64)


def cast_to_main_floats(dtype: DType) -> list[Sample]:
    target = DType.BF16 if dtype is DType.FP32 else DType.FP32
    return unary(special=True, dtype=target)(dtype)


def cast_to_others(dtype: DType) -> list[Sample]:
    targets = [each for each in (DType.FP64, DType.FP16, DType.INT64, DType.INT32, DType.BOOL) if each is not dtype]
    x = tensor(3, 8, low=-9, high=9)
    return [sample(f"to_{each}", x, dtype=each).forward_only() for each in targets]


def cast_op(samples: Samples, **options: Any) -> Op:
    torch = Aten("_to_copy", lambda t, x, dtype: x.to(dtype))
    return Op("cast", cast, samples, dtypes=REALS, paddle="cast", torch=torch, out=lambda _, dtype: dtype, **options)


def has_whole_attrs(case: Case) -> bool:
    """What a fraction does to an integer is a matter of convention, and so is a negative number to an unsigned one."""
    numbers = [value for value in case.sample.attrs.values() if value is not None]
    return case.dtype.is_float or all(value == int(value) and value >= 0 for value in numbers)


def is_ordered_clip(case: Case) -> bool:
    low, high = case.sample.attrs["min"], case.sample.attrs["max"]
    return has_whole_attrs(case) and (low is None or high is None or low <= high)


# The frameworks give NaN no sign that they document.
SIGN = Domain(accuracy="exact", conventions=[lambda x: np.sign(np.nan_to_num(x))])
POWERS = Domain(
    values=[(-math.inf, math.inf)],
    attrs={"y": (0, 1, 2, 5, -1, -2, 0.5, -0.5, 1.5, 0.25)},
    where=has_whole_attrs,
    accuracy="relative",
)
CLIPS = Domain(
    attrs={"min": (0, 1, -0.375, -1e4), "max": (0, 1, 0.375, 100)}, where=is_ordered_clip, accuracy="relative"
)
SCALES = Domain(attrs={"scale": (0.0, 1.0, -1.0, 0.125), "bias": (0.0, -2.5)}, where=has_whole_attrs)
SMALL_CASTS = Domain(values=[(-6e4, 6e4)], special=False, shapes="any")

OPS = [
    real("exp", np.exp),
    near_zero("expm1", np.expm1, -2),
    real("log", np.log, 0.1, 4),
    real("log2", np.log2, 0.1, 4),
    real("log10", np.log10, 0.1, 4),
    near_zero("log1p", np.log1p, -0.75),
    real("sqrt", np.sqrt, 0.1, 4),
    real("rsqrt", lambda x: 1 / np.sqrt(x), 0.1, 4),
    real("reciprocal", np.reciprocal, 0.25, 4),
    real("sin", np.sin, -4, 4),
    real("cos", np.cos, -4, 4),
    real("tan", np.tan, -1.25, 1.25),
    real("asin", np.arcsin, -0.9, 0.9),
    real("acos", np.arccos, -0.9, 0.9),
    real("atan", np.arctan),
    real("sinh", np.sinh),
    real("cosh", np.cosh),
    real("asinh", np.arcsinh),
    real("acosh", np.arccosh, 1.25, 4),
    real("atanh", np.arctanh, -0.9, 0.9),
    real("erf", erf),
    rounding("floor", np.floor),
    rounding("ceil", np.ceil),
    rounding("trunc", np.trunc),
    rounding("round", np.rint),
    elementwise("abs", np.abs, STEPPED, paddle="abs", torch="abs", domain=EXACT),
    Op(
        "sign",
        np.sign,
        extended(unary(), HUGE),
        dtypes=NUMBERS,
        paddle="sign",
        torch="sign",
        pointwise=True,
        domain=SIGN,
    ),
    elementwise("neg", np.negative, unary(special=True), torch="neg", domain=EXACT),
    elementwise("square", np.square, unary(special=True), paddle="square", domain=RELATIVE),
    elementwise("pow", lambda x, y: x**y, pow_samples, paddle="pow", torch="pow", domain=POWERS),
    elementwise("clip", clip, off_kinks(clip_samples), paddle="clip", torch="clamp", domain=CLIPS),
    elementwise("scale", scale, scale_samples, paddle="scale", grad="scale", domain=SCALES),
    predicate("isnan", np.isnan, "isnan"),
    predicate("isinf", np.isinf, "isinf"),
    predicate("isfinite", np.isfinite, None),
    cast_op(cast_to_main_floats, grad="cast", pointwise=True, domain=RELATIVE),
    # oneDNN casts only between fp32 and bf16, and hands the rest to the plain kernel.
    cast_op(cast_to_others, skip_modes=[f"onednn:{mode}" for mode in GRAPH_MODES], domain=SMALL_CASTS),
    # A graph runs assign_raw in its place.
    Op(
        "assign",
        np.copy,
        unary(special=True),
        dtypes=REALS,
        paddle="assign",
        torch="clone",
        skip_modes=GRAPH_MODES,
        pointwise=True,
        domain=EXACT,
    ),
    Op("assign_raw", np.copy, unary(special=True), dtypes=REALS, old_ir=old_op("assign", "X")),
]
