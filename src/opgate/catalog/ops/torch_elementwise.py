"""Elementwise ops that only torch has."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import INTS, NUMBERS, Array, Case, Domain, DType, Op, Sample, Traits, sample, tensor
from opgate.catalog.aten import aten_op, giving
from opgate.catalog.ops.special_functions import WIDE
from opgate.catalog.ops.unary import SIGN
from opgate.catalog.ranges import EXACT, RELATIVE
from opgate.catalog.samples import OFF_WIDTH, SPECIALS
from opgate.engine.tensors import BITS

elementwise = partial(aten_op, pointwise=True)
SHAPE = (2, OFF_WIDTH)
FINITE = Domain(special=False)
MODERATE = Domain(values=[(-100, 100)] * 3, promotes=True)
"""Kernels multiply in different orders, so an inner product may overflow in one and not in another."""


def wraps_as_the_reference(case: Case) -> bool:
    """Whether `x + 2 * y` fits a narrow integer. The reference computes in int64."""
    if case.dtype.is_float or case.dtype is DType.INT64:
        return True
    return all((np.abs(values) <= np.iinfo(case.dtype.value).max // 3).all() for values in case.values)


NO_WRAPPING = Domain(special=False, where=wraps_as_the_reference)


def operands(*ranges: tuple[float, float], **attrs: Any) -> list[Sample]:
    """One input for each range: of one shape, not contiguous, and with the last one broadcast."""
    inputs = [tensor(*SHAPE, low=low, high=high) for low, high in ranges]
    first = sample("matrix", *inputs, **attrs)
    column = tensor(2, 1, low=ranges[-1][0], high=ranges[-1][1])
    return [first, first.strided(), *[sample("broadcast", *inputs[:-1], column, **attrs).edge()] * (len(ranges) > 1)]


def mixed(dtype: DType, **attrs: Any) -> list[Sample]:
    """Numbers of both signs, and in a float NaN and the infinities."""
    values = tensor(*SHAPE, values=np.resize(SPECIALS, SHAPE)) if dtype.is_float else tensor(*SHAPE)
    return [sample("mixed", values, **attrs)]


def replacements(dtype: DType) -> list[Sample]:
    return mixed(dtype, nan=0.5, posinf=3.0, neginf=-4.0)


def neighbours(dtype: DType) -> list[Sample]:
    """A tolerance would swallow one step, so the binding measures the step in units of the last place."""
    return [sample("matrix", tensor(*SHAPE, low=1.25, high=1.75), tensor(*SHAPE, high=4), unit=2.0 ** BITS[dtype] / 2)]


def lcm(x: Array, y: Array) -> Array:
    """Floats are given only to find where the result may overflow, and the product shows that."""
    return np.asarray(np.abs(x * y) if x.dtype.kind == "f" else np.lcm(x, y))


def with_number(name: str, function: Callable[..., Any], number: int, *ranges: Any, **options: Any) -> list[Op]:
    """The overloads that take a second tensor, and a number in its place."""
    scalar = f"{name}.{options.pop('scalar', 'Scalar')}"
    return [
        elementwise(f"{name}.Tensor", function, operands(*ranges), **options),
        elementwise(scalar, lambda x, other: function(x, other), operands(ranges[0], other=number)[:1], **options),
    ]


def shift(name: str, function: np.ufunc) -> list[Op]:
    """The first operand is never broadcast, because some of these ops work in place."""
    domain = Domain(values=[(0, math.inf), (0, 7)], where=lambda case: case.shapes[0] == case.expected[0].values.shape)
    return with_number(name, function, 2, (0, 15), (0, 3), dtypes=INTS, domain=domain)


def scaled(name: str, function: Callable[..., Any], *ranges: Any, **options: Any) -> Op:
    """An op whose factor is a keyword, `alpha` or `value`. It is 2 here."""
    keyword = {"alpha" if len(ranges) == 2 else "value": 2}
    packet = name.partition(".")[0]
    return elementwise(
        name, function, operands(*ranges), lambda t, *inputs: getattr(t, packet)(*inputs, **keyword), **options
    )


def pairs(name: str, function: Callable[..., Any], dtypes: Sequence[DType], *ranges: Any) -> Op:
    """An op that gives complex numbers, which are compared as pairs of floats."""
    return aten_op(
        name,
        lambda *inputs: np.stack([function(*inputs).real, function(*inputs).imag], -1),
        operands(*ranges),
        lambda t, *inputs: t.view_as_real(getattr(t, name)(*inputs)),
        dtypes=dtypes,
        domain=FINITE,
    )


ANY, POSITIVE = (-4, 4), (1, 4)

OPS = [
    elementwise("frac", lambda x: x - np.trunc(x), operands(ANY), domain=EXACT),
    elementwise("sgn", np.sign, operands(ANY), dtypes=NUMBERS, domain=SIGN),
    elementwise("signbit", np.signbit, operands(ANY), dtypes=NUMBERS, domain=FINITE),
    elementwise("isposinf", np.isposinf, mixed, dtypes=NUMBERS),
    elementwise("isneginf", np.isneginf, mixed, dtypes=NUMBERS),
    elementwise("nan_to_num", np.nan_to_num, replacements, dtypes=NUMBERS, domain=EXACT),
    elementwise("frexp", np.frexp, operands(ANY), out=giving(None, DType.INT32), domain=Domain(special=False)),
    elementwise(
        "conj_physical.out",
        np.copy,
        operands(ANY),
        lambda t, x: t.conj_physical(x, out=t.empty_like(x)),
        dtypes=NUMBERS,
        domain=EXACT,
    ),
    elementwise(
        "nextafter",
        lambda x, y, unit: np.sign(y - x),
        neighbours,
        lambda t, x, y, unit: (t.nextafter(x, y) - x) / (1 / unit),
        domain=None,
        traits=Traits(indirect=True),
    ),
    elementwise("hypot", np.hypot, operands(ANY, ANY), domain=RELATIVE),
    elementwise("logaddexp", np.logaddexp, operands(ANY, ANY)),
    elementwise("logaddexp2", np.logaddexp2, operands(ANY, ANY)),
    elementwise("gcd", np.gcd, operands((-24, 24), (-24, 24)), dtypes=INTS),
    elementwise("lcm", lcm, operands((-10, 10), (-10, 10)), dtypes=INTS),
    *with_number("clamp_min", np.maximum, 1, ANY, ANY, scalar="default", dtypes=NUMBERS, domain=EXACT),
    *with_number("clamp_max", np.minimum, 1, ANY, ANY, scalar="default", dtypes=NUMBERS, domain=EXACT),
    *shift("__lshift__", np.left_shift),
    *shift("__rshift__", np.right_shift),
    *shift("__ilshift__", np.left_shift),
    *shift("__irshift__", np.right_shift),
    scaled("rsub.Tensor", lambda x, y: y - 2 * x, ANY, (8, 12), dtypes=NUMBERS, domain=MODERATE),
    elementwise("rsub.Scalar", lambda x, other: other - x, operands(ANY, other=5)[:1], dtypes=NUMBERS),
    scaled("_add_relu.Tensor", lambda x, y: np.maximum(x + 2 * y, 0), ANY, ANY, dtypes=NUMBERS, domain=NO_WRAPPING),
    scaled("addcmul", lambda x, y, z: x + 2 * y * z, ANY, ANY, ANY, dtypes=NUMBERS, domain=MODERATE),
    scaled("addcdiv", lambda x, y, z: x + 2 * y / z, ANY, ANY, POSITIVE, domain=MODERATE),
    pairs("complex", lambda x, y: x + 1j * y, (*WIDE, DType.FP16), ANY, ANY),
    pairs("polar", lambda size, angle: size * np.exp(1j * angle), WIDE, POSITIVE, ANY),
]
