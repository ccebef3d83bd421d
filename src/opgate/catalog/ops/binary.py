"""Elementwise arithmetic on two or more operands."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, NUMBERS, QUANTISED, REALS, Array, DType, Op, Sample, old_op, sample, tensor
from opgate.catalog.ranges import ANY_SHAPE, RELATIVE
from opgate.catalog.samples import OFF_WIDTH, Samples, binary
from opgate.engine.tensors import seeded

Pools = Callable[[DType], tuple[Sequence[float], Sequence[float]]]
"""The values that the left and the right operand may hold."""
Reference = Callable[..., Any]


def drawn_from(pools: Pools, samples: Samples) -> Samples:
    """The same samples with operands from `pools`, for an op that needs ties, or must not meet them."""

    def redraw(each: Sample, dtype: DType) -> Sample:
        if each.inputs[0].values is not None:
            return each
        random = seeded(0)
        values = [random.choice(pool, spec.shape) for spec, pool in zip(each.inputs, pools(dtype), strict=True)]
        return replace(each, inputs=tuple(tensor(*operand.shape, values=operand) for operand in values))

    return lambda dtype: [redraw(each, dtype) for each in samples(dtype)]


def aligned(function: Reference) -> Reference:
    """Paddle's `axis` is the dimension of the larger operand at which the smaller one starts."""

    def reference(x: Array, y: Array, axis: int) -> Any:
        rank = max(x.ndim, y.ndim)
        return function(*(a if a.ndim == rank else a.reshape(a.shape + (1,) * (rank - axis - a.ndim)) for a in (x, y)))

    return reference


def raw(name: str, kind: str, function: Reference, pools: Pools, dtypes: Sequence[DType]) -> Op:
    """The kernel that the old IR's op `kind` runs when it is given an `axis`."""
    samples = [
        sample("last_axes", tensor(2, 3, 4), tensor(3, 4), axis=1),
        sample("middle_axis", tensor(2, 3, 4), tensor(3), axis=1).edge(),
        sample("first_axes", tensor(2, 3, 4, 2), tensor(2, 3), axis=0).edge(),
        sample("broadcast_left", tensor(3), tensor(2, 3, 4), axis=1).edge(),
    ]
    drawn = drawn_from(pools, lambda _: samples)
    return Op(f"{name}_raw", aligned(function), drawn, dtypes=dtypes, old_ir=old_op(kind, "X Y"))


def apart(dtype: DType) -> tuple[Sequence[float], Sequence[float]]:
    """Numbers that neither tie nor divide each other, and are never zero."""
    if dtype is DType.BOOL:
        return (0, 1), (0, 1)
    if dtype.is_float:
        return (-3.3, -1.9, -0.4, 0.3, 0.9, 1.7, 2.7), (-1.5, -0.75, 0.5, 1.25, 2)
    return ((1, 7, 11, 13, 23), (2, 3, 4, 5)) if dtype is DType.UINT8 else ((-23, -7, -1, 1, 11, 13), (-5, -2, 3, 4))


def in_range(dtype: DType) -> tuple[Sequence[float], Sequence[float]]:
    """Sums, differences and products fit: one kernel wraps where another saturates."""
    return (range(9, 20), range(1, 9)) if dtype is DType.UINT8 else apart(dtype)


def powers(dtype: DType) -> tuple[Sequence[float], Sequence[float]]:
    return ((0.3, 0.7, 1.2, 1.9, 2.6), (-1.5, -1, 0.5, 1.3, 2, 3)) if dtype.is_float else (range(-4, 5), range(4))


def arithmetic(left: dict[str, Any] | None = None, right: dict[str, Any] | None = None) -> Samples:
    """Adds the shapes for which oneDNN's kernels have paths of their own."""
    shapes = {
        "broadcast_middle": ((2, 3, 4, 2), (2, 3, 1, 2)),
        "broadcast_outer": ((2, 1, 3), (2, 3, 1)),
        "broadcast_5d": ((1, 2, 3, 2, 2), (1, 2, 1, 2, 2)),
        "broadcast_channel": ((2, 3, 2, 4), (3, 1, 1)),
    }
    more = [sample(name, tensor(*x, **left or {}), tensor(*y, **right or {})).edge() for name, (x, y) in shapes.items()]
    usual = binary(left, right, special=True)

    def samples(dtype: DType) -> list[Sample]:
        return [*usual(dtype), *more]

    return lambda dtype: (drawn_from(in_range, samples) if dtype is DType.UINT8 else samples)(dtype)


def power_samples(dtype: DType) -> list[Sample]:
    samples = drawn_from(powers, binary(special=True))(dtype)
    if dtype is DType.INT64:  # more digits than a float64 holds
        samples.append(sample("no_float64", tensor(values=[3, 7]), tensor(values=[39, 21])).edge())
    if dtype.is_float:
        negative = tensor(4, low=-2, high=-0.5), tensor(values=[2, 3, -1, 0], grad=False)
        samples.append(sample("negative_base", *negative).edge())
    return samples


def fused(function: Reference, quantised: bool) -> Reference:
    """A scale maps real values to integers. The activation and `fused_output_scale` come after `scale_out`."""

    def reference(x: Array, y: Array, axis: int = -1, fuse_activation: str = "", **scales: float) -> Array:
        if scales:
            x, y = x / scales.get("scale_x", 1), y / scales.get("scale_y", 1)
        out = (function(x, y) if axis == -1 else aligned(function)(x, y, axis)) * scales.get("scale_out", 1)
        out = (np.maximum(out, 0) if fuse_activation == "relu" else out) * scales.get("fused_output_scale", 1)
        return np.asarray(np.rint(out) if quantised else out)

    return reference


def fused_samples(dtype: DType) -> list[Sample]:
    pair = tensor(5, 16), tensor(5, 16)
    samples = [
        sample("same_shape", *pair),
        sample("middle_axis", tensor(2, 3, 4), tensor(3), axis=1).edge(),
        sample("broadcast_left", tensor(8), tensor(2, 3, 8)).edge(),
    ]
    if dtype in QUANTISED:
        samples.append(sample("scaled", *pair, scale_x=2.0, scale_y=4.0, scale_out=3.0))
    elif dtype in (DType.FP32, DType.BF16):
        samples.append(sample("relu", *pair, fuse_activation="relu", fused_output_scale=1.5))
    return drawn_from(in_range, lambda _: samples)(dtype)


WHOLE_RESULTS = sample("whole_results", tensor(values=[[12, 20], [8, 18]]), tensor(values=[[3, 4], [2, 6]]))
"""Nothing is rounded, not even a quotient, so an integer output must be exact."""


def fused_ops(short: str, function: Reference, dtypes: Sequence[DType]) -> list[Op]:
    entry = partial(Op, name := f"fused_elementwise_{short}", samples=fused_samples, old_ir=old_op(name, "X Y"))
    return [
        entry(fused(function, False), dtypes=[each for each in dtypes if each not in QUANTISED]),
        entry(fused(function, True), dtypes=QUANTISED, steps=1),
        entry(fused(function, True), samples=[WHOLE_RESULTS], dtypes=QUANTISED),
    ]


def smooth(name: str, function: Reference, samples: Samples, torch: str, dtypes: Sequence[DType] = NUMBERS) -> Op:
    """An op with a gradient, whose kernel has the name of its public function."""
    return Op(
        name, function, samples, dtypes=dtypes, paddle=name, torch=torch, grad=True, pointwise=True, domain=RELATIVE
    )


ADD_N_SAMPLES = [
    sample("three", *[tensor(5, 16)] * 3),
    sample("single", tensor(3, 4)).edge(),
    sample("many", *[tensor(OFF_WIDTH)] * 9).edge(),
    sample("scalars", tensor(), tensor()).edge(),
    sample("empty", tensor(2, 0), tensor(2, 0)).edge(),
    sample("two", tensor(3, 4), tensor(3, 4)).strided(),
]
EXTREMUM_SAMPLES = drawn_from(apart, binary(special=True))
DIVISION_SAMPLES = drawn_from(apart, binary())

OPS = [
    smooth("add", np.add, arithmetic(), "add", REALS),
    smooth("subtract", np.subtract, arithmetic(), "sub"),
    smooth("multiply", np.multiply, arithmetic(), "mul", REALS),
    # Few dividends are negative, or a broadcast divisor's gradient is a sum that cancels down to its rounding errors.
    smooth("divide", np.divide, arithmetic({"low": -0.5}, {"low": 0.5}), "div", FLOATS),
    smooth("maximum", np.maximum, EXTREMUM_SAMPLES, "maximum", REALS),
    smooth("minimum", np.minimum, EXTREMUM_SAMPLES, "minimum", REALS),
    smooth("fmax", np.fmax, EXTREMUM_SAMPLES, "fmax", REALS),
    smooth("fmin", np.fmin, EXTREMUM_SAMPLES, "fmin", REALS),
    smooth("remainder", np.remainder, DIVISION_SAMPLES, "remainder"),
    replace(smooth("elementwise_pow", np.power, power_samples, "pow"), paddle="pow"),
    Op(
        "floor_divide",
        np.floor_divide,
        DIVISION_SAMPLES,
        dtypes=NUMBERS,
        paddle="floor_divide",
        torch="floor_divide",
        pointwise=True,
    ),
    Op("fmod", np.fmod, DIVISION_SAMPLES, dtypes=NUMBERS, torch="fmod", grad=True, pointwise=True),
    Op(
        "add_n",
        lambda *xs: sum(xs),
        ADD_N_SAMPLES,
        dtypes=NUMBERS,
        paddle=lambda p, *xs: p.add_n(list(xs)),
        domain=ANY_SHAPE,
    ),
    raw("add", "elementwise_add", np.add, in_range, NUMBERS),
    raw("subtract", "elementwise_sub", np.subtract, in_range, NUMBERS),
    raw("multiply", "elementwise_mul", np.multiply, in_range, NUMBERS),
    raw("divide", "elementwise_div", np.divide, apart, FLOATS),
    raw("maximum", "elementwise_max", np.maximum, apart, NUMBERS),
    raw("minimum", "elementwise_min", np.minimum, apart, NUMBERS),
    raw("remainder", "elementwise_mod", np.remainder, apart, NUMBERS),
    raw("floor_divide", "elementwise_floordiv", np.floor_divide, apart, NUMBERS),
    raw("elementwise_pow", "elementwise_pow", np.power, powers, NUMBERS),
    *fused_ops("add", np.add, NUMBERS),
    *fused_ops("sub", np.subtract, NUMBERS),
    *fused_ops("mul", np.multiply, NUMBERS),
    *fused_ops("div", np.divide, FLOATS),
]
