"""Reductions and scans.

On Paddle 3.3.1's CPU, the time of the gradients of `max`, `min`, `amax` and `amin` grows with the square of an axis's
length. An axis of 70,000 takes minutes.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, NUMBERS, REALS, Array, Aten, Case, Domain, DType, Op, Sample, old_op, sample, tensor
from opgate.catalog.ranges import ANY_SHAPE, FLAG, any_axes, one_axis
from opgate.catalog.samples import OFF_WIDTH, Samples, unary

NAN, INF = np.nan, np.inf
SPECIAL_ROWS = [[NAN, 1, 2], [1, NAN, 2], [1, 2, NAN], [1, INF, 2], [1, -INF, 2], [-INF] * 3, [INF] * 3]
OVER_AXES = Domain(shapes="any", attrs={"axis": any_axes, "keepdim": FLAG})
OVER_ONE_AXIS = Domain(shapes="any", attrs={"axis": one_axis, "keepdim": FLAG})
SCAN = Domain(shapes="any", attrs={"axis": one_axis})


def reductions(identity: bool = True, several_axes: bool = True, **options: Any) -> Samples:
    """Only an op with an `identity` can reduce no elements. `options` are `tensor`'s."""

    def over(name: str, shape: tuple[int, ...], axis: int | list[int] | None, keepdim: bool = False) -> Sample:
        return sample(name, tensor(*shape, **options), axis=axis, keepdim=keepdim)

    ordinary = [over("last_axis", (2, 3, 4), 2), over("everything", (3, 4), None)]
    edges = [
        over("middle_axis", (2, 3, 4), 1),
        over("negative_axis_kept", (3, 4), -1, keepdim=True),
        over("scalar", (), None),
        over("one_reduced", (3, 1), 1),
        over("off_width", (OFF_WIDTH,), 0).forward_only(),
        over("empty_kept", (0, 3), 1),
        *[over("empty_reduced", (3, 0), 1)] * identity,
        *[over("two_axes", (2, 3, 2, 2), [0, -2])] * several_axes,
    ]
    samples = [*ordinary, *(each.edge() for each in edges), ordinary[0].strided()]
    special = sample("special", tensor(values=SPECIAL_ROWS), axis=1, keepdim=False).edge().forward_only()
    return lambda dtype: samples + [special] * dtype.is_float


def along(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis, keepdim: function(x, axis=tuple(axis) if isinstance(axis, list) else axis, keepdims=keepdim)


def mean(x: Array, **axes: Any) -> Array:
    """`np.mean` warns when it reduces no elements."""
    return np.asarray(x.sum(**axes) / np.ones_like(x).sum(**axes))


def logsumexp(x: Array, **axes: Any) -> Array:
    return np.asarray(np.logaddexp.reduce(x, **axes))


def logsumexp_samples(dtype: DType) -> list[Sample]:
    large = sample("overflowing", tensor(2, 4, low=750, high=760), axis=1, keepdim=False)
    return [*reductions(identity=False)(dtype), large.edge().forward_only()]


def arg_samples(dtype: DType) -> list[Sample]:
    """Paddle does not say where a NaN ranks. Both frameworks promise the first of equal values."""
    samples = reductions(identity=False, several_axes=False, distinct=True)(dtype)
    ties = sample("ties", tensor(values=[[2, 3, 1, 3, 1]]), axis=1, keepdim=False).edge()
    return [*(each for each in samples if each.name != "special"), ties]


def truth_samples(dtype: DType) -> list[Sample]:
    """The first has slices that are all true, all false and mixed."""
    rows = tensor(values=[[1, 2, 3], [0, 0, 0], [0, 1, 0], [1, 1, 0]])
    return [sample("rows", rows, axis=1, keepdim=False), *reductions(low=1)(dtype)[1:]]


def prod_samples(dtype: DType) -> list[Sample]:
    """A gradient that divides the product by each element fails at a zero."""
    zeros = sample("zeros", tensor(values=[[2, 0, 3], [0, 0, 2], [1, 2, 3]]), axis=1, keepdim=False).edge()
    samples = reductions(several_axes=False, low=0.75, high=1.25 if dtype.is_float else 2)(dtype)
    return [*(each for each in samples if dtype.is_float or each.name != "off_width"), zeros]


def torch_prod(t: Any, x: Any, axis: int | None, keepdim: bool) -> Any:
    return t.prod(x, dtype=x.dtype) if axis is None else t.prod(x, axis, keepdim, dtype=x.dtype)


def torch_over(name: str) -> Aten:
    """These take the axes as a list, which must name them all to reduce everything."""

    def call(t: Any, x: Any, axis: int | list[int] | None, keepdim: bool) -> Any:
        return getattr(t, name)(x, list(range(x.ndim)) if axis is None else axis, keepdim)

    return Aten(name, call)


def reduction(name: str, function: Callable[..., Any], samples: Samples, dtypes: Sequence[DType], **more: Any) -> Op:
    more.setdefault("domain", OVER_AXES)
    return Op(name, along(function), samples, dtypes=dtypes, paddle=name, **more)


def by_axes(op: Op) -> list[Op]:
    """In fp32, oneDNN by design leaves a reduction to the plain kernel unless its axes are the last ones."""
    inner = [each for each in op.samples_for(DType.FP32) if each.name in ("middle_axis", "two_axes")]

    def others(dtype: DType) -> list[Sample]:
        moved = [each.name for each in inner if dtype is DType.FP32]
        return [each for each in op.samples_for(dtype) if each.name not in moved]

    skipped = [f"onednn:{mode}" for mode in ("static", "to_static", "inference")]
    over_last = replace(OVER_AXES, where=lambda case: case.dtype is not DType.FP32 or reduces_last_axes(case))
    over_inner = replace(OVER_AXES, where=lambda case: not reduces_last_axes(case))
    return [
        replace(op, samples=others, domain=over_last),
        replace(op, samples=inner, dtypes=[DType.FP32], skip_modes=skipped, domain=over_inner),
    ]


def reduces_last_axes(case: Case) -> bool:
    rank = case.values[0].ndim
    axis = case.sample.attrs["axis"]
    axes = range(rank) if axis is None else [each % rank for each in np.ravel(axis)]
    return list(axes) == list(range(rank - len(axes), rank))


def raw(name: str, function: Callable[..., Any], dtypes: Sequence[DType], **options: Any) -> Op:
    """The kernel that the old IR runs when it is told to `reduce_all`."""
    samples = [
        sample("everything", tensor(3, 4, **options), keep_dim=False),
        sample("kept", tensor(2, 3, 2, **options), keep_dim=True).edge(),
        sample("scalar", tensor(**options), keep_dim=False).edge(),
    ]
    binding = old_op(f"reduce_{name}", "X", reduce_all=True, dim=[0])
    return Op(
        f"{name}_raw",
        lambda x, keep_dim: function(x, keepdims=keep_dim),
        samples,
        dtypes=dtypes,
        old_ir=binding,
        domain=ANY_SHAPE,
    )


def summed(dtype: DType, **_: Any) -> DType:
    return dtype if dtype.is_float else DType.INT64


def same(dtype: DType, **_: Any) -> DType:
    return dtype


def index(dtype: DType, **_: Any) -> DType:
    return DType.INT64


WIDE = (*FLOATS, DType.INT64, DType.INT32, DType.BOOL)
EXTREMA = reductions(identity=False, distinct=True)
SCAN_SAMPLES = [
    sample("middle_axis", tensor(2, 3, 4), axis=1),
    sample("negative_axis", tensor(3, 5), axis=-1),
    sample("scalar", tensor(), axis=0).edge(),
    sample("one_scanned", tensor(3, 1), axis=1).edge(),
    sample("empty", tensor(2, 0), axis=1).edge(),
    sample("off_width", tensor(OFF_WIDTH, low=0, high=1), axis=0).edge().forward_only(),
    sample("first_axis", tensor(3, 4), axis=0).strided(),
]
UP_TO_4D = replace(OVER_AXES, where=lambda case: case.values[0].ndim <= 4)
"""Paddle documents this limit for logsumexp."""
RANKING = replace(OVER_ONE_AXIS, special=False)
positive_raw = partial(raw, low=1, high=3)

OPS = [
    *by_axes(reduction("sum", np.sum, reductions(), REALS, torch=torch_over("sum"), grad=True, out=summed)),
    *by_axes(reduction("mean", mean, reductions(), FLOATS, torch=torch_over("mean"), grad=True)),
    *by_axes(reduction("max", np.max, EXTREMA, NUMBERS, grad=True)),
    *by_axes(reduction("min", np.min, EXTREMA, NUMBERS, grad=True)),
    reduction("amax", np.max, EXTREMA, REALS, torch=torch_over("amax"), grad=True),
    reduction("amin", np.min, EXTREMA, REALS, torch=torch_over("amin"), grad=True),
    reduction(
        "prod", np.prod, prod_samples, WIDE, torch=Aten("prod", torch_prod), grad=True, out=same, domain=OVER_ONE_AXIS
    ),
    reduction(
        "logsumexp", logsumexp, logsumexp_samples, FLOATS, torch=torch_over("logsumexp"), grad=True, domain=UP_TO_4D
    ),
    reduction("all", np.all, truth_samples, WIDE, torch=torch_over("all")),
    reduction("any", np.any, truth_samples, WIDE, torch=torch_over("any")),
    reduction("argmax", np.argmax, arg_samples, NUMBERS, torch="argmax", out=index, domain=RANKING),
    reduction("argmin", np.argmin, arg_samples, NUMBERS, torch="argmin", out=index, domain=RANKING),
    positive_raw("sum", np.sum, (*FLOATS, DType.INT64)),
    positive_raw("mean", np.mean, FLOATS),
    raw("max", np.max, NUMBERS),
    raw("min", np.min, NUMBERS),
    Op(
        "mean_all",
        mean,
        unary(0.25, 2),
        paddle="_C_ops.mean_all",
        grad=True,
        domain=Domain(values=[(-INF, INF)], shapes="any"),
    ),
    Op(
        "cumsum",
        lambda x, axis: np.cumsum(x, axis).reshape(x.shape),
        SCAN_SAMPLES,
        dtypes=NUMBERS,
        paddle=lambda p, x, axis: p._C_ops.cumsum(x, axis, False, False, False),
        torch=Aten("cumsum", lambda t, x, axis: t.cumsum(x, axis, dtype=x.dtype)),
        grad=True,
        domain=SCAN,
    ),
    Op(
        "squared_l2_norm",
        lambda x: np.sum(x * x).reshape(1),
        unary(),
        paddle="_C_ops.squared_l2_norm",
        grad=True,
        domain=ANY_SHAPE,
    ),
]
