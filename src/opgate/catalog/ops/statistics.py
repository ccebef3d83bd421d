"""Moments, norms of vectors, and the scans other than a sum."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, Array, Aten, Case, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.ops.reduction import OVER_AXES, SCAN, WIDE, along, same, summed
from opgate.catalog.ranges import FLAG, one_axis

REDUCED = [
    sample("last_axis", tensor(2, 3, 4), axis=2, keepdim=False),
    sample("everything", tensor(3, 4), axis=None, keepdim=False),
]


def scans(**options: Any) -> list[Sample]:
    return [
        sample("middle_axis", tensor(2, 3, 4, **options), axis=1),
        sample("last_axis", tensor(3, 5, **options), axis=-1),
    ]


def listed(axis: int | list[int] | None) -> list[int]:
    """Paddle's public functions compose these ops of others. Its kernels take a list of axes, empty for all."""
    return [] if axis is None else np.ravel(axis).tolist()


def has_a_spread(case: Case) -> bool:
    """In 16 bits, the mean of a few values that lie close together has no digits left to tell them from it."""
    if case.dtype not in (DType.FP16, DType.BF16):
        return True
    [x] = case.values
    axes = tuple(listed(case.sample.attrs["axis"])) or None
    with np.errstate(all="ignore"):
        return not (x.std(axes) < np.abs(x).max(axes) / 8).any()


def moment(name: str, function: Callable[..., Any]) -> Op:
    """`ddof` is 1 in both frameworks. NumPy warns for a single element, which leaves that out of the domain."""
    return Op(
        name,
        along(partial(function, ddof=1)),
        REDUCED,
        paddle=lambda p, x, axis, keepdim: getattr(p._C_ops, name)(x, listed(axis), keepdim, True, 1),
        torch=Aten(name, lambda t, x, axis, keepdim: getattr(t, name)(x, axis, keepdim=keepdim)),
        grad=True,
        slack=2,  # the gradient subtracts a rounded mean, and divides by a rounded result
        domain=replace(OVER_AXES, where=has_a_spread),
    )


def p_norm(x: Array, order: float, axis: int, keepdim: bool) -> Array:
    return np.asarray(np.linalg.norm(x, order, axis, keepdim))


def is_above_epsilon(case: Case) -> bool:
    """Paddle adds 1e-12 to the norm by which its gradient divides."""
    return bool(np.abs(case.values[0]).max() > 1e-3)


def is_within_rounding(case: Case) -> bool:
    """The gradient is an exponential of the rounded output, which in 16 bits is coarse once it is large."""
    x = case.values[0]
    return case.dtype not in (DType.FP16, DType.BF16) or not (np.abs(x[np.isfinite(x)]) > 20).any()


def renorm(x: Array, order: float, axis: int, limit: float) -> Array:
    """Each slice along `axis` whose norm is above the limit is scaled down to it."""
    others = tuple(each for each in range(x.ndim) if each != axis)
    norms = (np.abs(x) ** order).sum(others, keepdims=True) ** (1 / order)
    return np.asarray(x * np.where(norms > limit, limit / norms, 1))


def running_extreme(function: np.ufunc, x: Array, axis: int) -> tuple[Array, Array]:
    """The index is that of the last element so far that has the extreme value."""
    values = function.accumulate(x, axis)
    places = np.indices(x.shape)[axis]
    return values, np.maximum.accumulate(np.where(x == values, places, 0), axis)


def running_op(name: str, function: np.ufunc) -> Op:
    return Op(
        name,
        partial(running_extreme, function),
        scans(distinct=True),
        dtypes=NUMBERS,
        paddle=name,
        torch=Aten(f"_{name}_helper", lambda t, x, axis: getattr(t, name)(x, axis)),
        grad=True,
        out=lambda dtype, **_: (dtype, DType.INT64),
        domain=replace(SCAN, special=False, accuracy="exact"),
    )


def nan_samples(dtype: DType) -> list[Sample]:
    rows = sample("with_nan", tensor(values=[[1, np.nan, 2], [np.nan, 3, -1]]), axis=1, keepdim=False).forward_only()
    return REDUCED + [rows] * dtype.is_float


NORMS = [
    sample("euclidean", tensor(3, 6), order=2.0, axis=1, keepdim=False),
    sample("cubic", tensor(4, 3), order=3.0, axis=0, keepdim=True),
]
ORDERS = (1.0, 2.0, 0.5, 1.5, math.inf, -math.inf)

OPS = [
    moment("var", np.var),
    moment("std", np.std),
    Op(
        "nansum",
        along(np.nansum),
        nan_samples,
        dtypes=WIDE[:-1],
        paddle=lambda p, x, axis, keepdim: p._C_ops.nansum(x, listed(axis), None, keepdim),
        torch=Aten("nansum", lambda t, x, axis, keepdim: t.nansum(x, axis, keepdim)),
        grad=True,
        out=summed,
        domain=OVER_AXES,
    ),
    Op(
        "p_norm",
        p_norm,
        NORMS,
        paddle=lambda p, x, order, axis, keepdim: p.linalg.vector_norm(x, order, axis, keepdim),
        torch=Aten(
            "linalg_vector_norm", lambda t, x, order, axis, keepdim: t.linalg.vector_norm(x, order, axis, keepdim)
        ),
        grad=True,
        domain=Domain(shapes="any", attrs={"order": ORDERS, "axis": one_axis, "keepdim": FLAG}, where=is_above_epsilon),
    ),
    Op(
        "frobenius_norm",
        lambda x: np.sqrt((x * x).sum((-2, -1))),
        [sample("batched", tensor(2, 3, 4))],
        paddle=lambda p, x: p.linalg.matrix_norm(x, "fro"),
        grad=True,
        domain=Domain(shapes="any", where=is_above_epsilon),
    ),
    Op(
        "norm",
        lambda x, axis: x / np.sqrt((x * x).sum(axis, keepdims=True) + 2.0**-20),
        scans(),
        paddle=lambda p, x, axis: p._C_ops.norm(x, axis, 2.0**-20, False)[0],
        grad=True,
        domain=SCAN,
    ),
    Op(
        "dist",
        lambda x, y, order: np.linalg.norm((x - y).ravel(), order),
        [sample("matrix", tensor(3, 4), tensor(3, 4), order=2.0), sample("cubic", tensor(3, 4), tensor(4), order=3.0)],
        paddle=lambda p, x, y, order: p.dist(x, y, order),
        grad=True,
        domain=Domain(shapes="any", attrs={"order": ORDERS}),
    ),
    Op(
        "renorm",
        renorm,
        [
            sample(
                "rows", tensor(values=np.array([[4, -8, 8], [1, 2, -2], [12, 4, -4]]) / 4), order=2.0, axis=0, limit=1.5
            )
        ],
        paddle=lambda p, x, order, axis, limit: p.renorm(x, order, axis, limit),
        grad=True,
    ),
    Op(
        "cumprod",
        lambda x, axis: np.cumprod(x, axis),
        scans(low=0.5, high=2),
        dtypes=WIDE[:-1],
        paddle=lambda p, x, axis: p.cumprod(x, axis),
        torch=Aten("cumprod", lambda t, x, axis: t.cumprod(x, axis, dtype=x.dtype)),
        grad=True,
        out=same,
        domain=replace(SCAN, values=[(-1e3, 1e3)], special=False, where=lambda case: case.values[0].size < 300),
    ),
    Op(
        "logcumsumexp",
        lambda x, axis: np.logaddexp.accumulate(x, axis),
        scans(),
        paddle="logcumsumexp",
        torch=Aten("_logcumsumexp", lambda t, x, axis: t.logcumsumexp(x, axis)),
        grad=True,
        domain=replace(SCAN, where=is_within_rounding),
    ),
    running_op("cummax", np.maximum),
    running_op("cummin", np.minimum),
    Op(
        "trace",
        lambda x, offset: np.trace(x, offset),
        [sample("wide", tensor(3, 5, low=1), offset=1), sample("batched", tensor(4, 3, 2, low=1), offset=-1)],
        dtypes=WIDE[:-1],
        paddle="trace",
        grad=True,
        domain=Domain(shapes="sizes", attrs={"offset": (0, 4, -2, 9)}),
    ),
    Op(
        "reduce_as",
        lambda x, like: x.sum((0, 2)).reshape(like.shape),
        [sample("channels", tensor(2, 3, 4), tensor(3, 1, grad=False))],
        dtypes=WIDE[:-2],
        paddle="reduce_as",
        grad=True,
    ),
]
