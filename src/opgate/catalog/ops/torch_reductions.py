"""Reductions, distances, searches and counts, as only torch has them."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, REALS, Array, Domain, DType, Op, Sample, Traits, sample, tensor
from opgate.catalog.aten import aten_op, giving
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.reduction import OVER_AXES, OVER_ONE_AXIS, RANKING, along, arg_samples
from opgate.catalog.ops.sorting import REPEATING, SOME_ZEROS
from opgate.catalog.ops.statistics import NORMS, ORDERS, REDUCED, has_a_spread, p_norm
from opgate.catalog.ranges import ANY_SHAPE, FLAG, one_axis
from opgate.catalog.samples import OFF_WIDTH

INDEX = DType.INT64
counting = partial(aten_op, dtypes=NUMBERS, out=giving(INDEX))
WHOLE = [sample("matrix", tensor(3, OFF_WIDTH, low=1, high=99)), sample("negative", tensor(5, low=-9, high=0)).edge()]
NORM_ORDERS = Domain(shapes="any", attrs={"order": ORDERS, "axis": one_axis, "keepdim": FLAG})
DISTANCES = Domain(special=False, attrs={"p": (1.0, 1.5, math.inf)})


def over_one_axis(dtype: DType) -> list[Sample]:
    return [drawn for drawn in arg_samples(dtype) if drawn.attrs["axis"] is not None]


def extreme(name: str, value: Callable[..., Any], place: Callable[..., Any]) -> list[Op]:
    def reference(x: Array, axis: int, keepdim: bool) -> Any:
        return value(x, axis, keepdims=keepdim), place(x, axis, keepdims=keepdim)

    return [
        aten_op(f"{name}.dim", reference, over_one_axis, dtypes=REALS, out=giving(None, INDEX), domain=RANKING),
        aten_op(f"{name}.default", value, WHOLE, dtypes=REALS, domain=ANY_SHAPE),
    ]


def extremes(x: Array, axis: int | None = None, keepdim: bool = False) -> tuple[Array, Array]:
    return x.min(axis, keepdims=keepdim), x.max(axis, keepdims=keepdim)


def with_mean(name: str, function: Callable[..., Any]) -> Op:
    def reference(x: Array, ddof: int, **axes: Any) -> Any:
        return along(partial(function, ddof=ddof))(x, **axes), along(np.mean)(x, **axes)

    return aten_op(
        name,
        reference,
        [REDUCED[0].given(ddof=1), REDUCED[1].given(ddof=0)],
        lambda t, x, axis, keepdim, ddof: getattr(t, name)(x, axis, correction=ddof, keepdim=keepdim),
        domain=replace(OVER_AXES, where=has_a_spread),
    )


def distances(x: Array, y: Array, p: float, mode: int = 0) -> Array:
    return np.asarray(np.linalg.norm(x[..., :, None, :] - y[..., None, :, :], p, -1))


def segments(x: Array, lengths: Array, how: str) -> Array:
    return np.stack([getattr(np, how)(part, 0) for part in np.split(x, lengths.cumsum()[:-1])])


def most_common(x: Array) -> Array:
    return np.array([row[(row[:, None] == row).sum(1).argmax()] for row in x])


def mode_and_its_element(t: Any, x: Any, places: Any) -> Any:
    """Which of the equal elements the index names is left open."""
    found = t.mode(x, 1, True)
    return found[0], (x * (places == found[1])).sum(1, True, dtype=x.dtype)


def unique_rows(x: Array, **_: Any) -> tuple[Array, Array, Array]:
    rows, inverse, counts = np.unique(x, axis=0, return_inverse=True, return_counts=True)
    return rows, inverse.ravel(), counts


def runs_of_rows(x: Array, **_: Any) -> tuple[Array, Array, Array]:
    begins = np.concatenate([[True], (x[1:] != x[:-1]).any(1)])
    return x[begins], begins.cumsum() - 1, np.bincount(begins.cumsum() - 1)


def unique(name: str, reference: Callable[..., Any], x: Any, outputs: int = 3, **attrs: Any) -> Op:
    dtypes = giving(None, INDEX, INDEX) if outputs == 3 else giving(None, INDEX)
    return aten_op(
        name, lambda x, **_: reference(x)[:outputs], sample("repeating", x, **attrs), dtypes=NUMBERS, out=dtypes
    )


def first_nonzero(x: Array, size: int, fill_value: int) -> Array:
    return np.concatenate([np.argwhere(x), np.full((size, x.ndim), fill_value)])[:size]


ROWS = tensor(values=[[3, 1], [3, 1], [1, 7], [3, 0], [1, 7], [1, 7]])
STEPS = tensor(values=[1, 3, 4, 9])
SOUGHT = tensor(values=[[3, 0, 6], [9, 4, 10]])
POINTS = tensor(values=np.array([[0.5, 1], [3, 5], [3.5, 7], [7, 1.5], [2.5, 4.5], [9, 1]]))
WEIGHTS = tensor(9, low=0.5)
BOX: dict[str, Any] = {"bins": [4, 2], "range": [0.0, 8.0, 0.0, 8.0]}
SEGMENTS = [sample(how, tensor(6, 2, distinct=True), at([2, 1, 3]), how=how) for how in ("sum", "max", "mean", "prod")]

OPS = [
    *extreme("max", np.max, np.argmax),
    *extreme("min", np.min, np.argmin),
    aten_op(
        "aminmax",
        extremes,
        REDUCED,
        lambda t, x, axis, keepdim: t.aminmax(x, dim=axis, keepdim=keepdim),
        dtypes=REALS,
        domain=OVER_ONE_AXIS,
    ),
    aten_op("_aminmax.default", extremes, WHOLE[0], dtypes=REALS, domain=ANY_SHAPE),
    aten_op("_aminmax.dim", extremes, REDUCED[0], dtypes=REALS, domain=OVER_ONE_AXIS),
    with_mean("var_mean", np.var),
    with_mean("std_mean", np.std),
    aten_op(
        "norm.ScalarOpt_dim",
        p_norm,
        NORMS,
        lambda t, x, order, axis, keepdim: t.ops.aten.norm(x, order, [axis], keepdim),
        domain=NORM_ORDERS,
    ),
    aten_op(
        "norm.ScalarOpt_dim_dtype",
        p_norm,
        NORMS[0],
        lambda t, x, order, axis, keepdim: t.ops.aten.norm(x, order, [axis], keepdim, dtype=x.dtype),
    ),
    aten_op(
        "hash_tensor",
        lambda x: np.bitwise_xor.reduce(np.ascontiguousarray(x).view(np.int64), 1),
        sample("rows", tensor(3, 5)),
        lambda t, x: t.hash_tensor(x, [1]).view(t.int64),
        dtypes=NUMBERS,
        out=giving(INDEX),
        domain=None,
    ),
    aten_op(
        "trace",
        np.trace,
        [sample("wide", tensor(3, 5, low=1)), sample("tall", tensor(4, 3, low=1)).strided()],
        dtypes=NUMBERS,
        out=lambda dtype: dtype if dtype.is_float else INDEX,
        domain=Domain(shapes="sizes"),
    ),
    aten_op(
        "mode",
        lambda x, _: (most_common(x)[:, None],) * 2,
        sample("rows", tensor(values=[[1, 3, 7, 3, 2], [5, 4, 6, 4, 9]]), at(range(5))),
        mode_and_its_element,
        dtypes=NUMBERS,
    ),
    aten_op(
        "_cdist_forward",
        distances,
        [sample(f"p{p}", tensor(2, 3, 4), tensor(2, 5, 4), p=float(p), mode=2) for p in (2, 3)],
        grad="_cdist_backward",
        domain=DISTANCES,
    ),
    aten_op(
        "_pdist_forward",
        lambda x, p: distances(x, x, p)[np.triu_indices(len(x), 1)],
        [sample(f"p{p}", tensor(4, 5), p=float(p)) for p in (2, 3)],
        grad="_pdist_backward",
        domain=DISTANCES,
    ),
    aten_op(
        "segment_reduce",
        segments,
        SEGMENTS,
        lambda t, x, lengths, how: t.segment_reduce(x, how, lengths=lengths),
        grad="_segment_reduce_backward",
        domain=Domain(special=False),
    ),
    counting(
        "count_nonzero",
        lambda x, axes: np.count_nonzero(x, tuple(axes)),
        [SOME_ZEROS.given(axes=[1]), sample("everything", *SOME_ZEROS.inputs, axes=[0, 1])],
        dtypes=REALS,
    ),
    counting(
        "nonzero_static",
        first_nonzero,
        [SOME_ZEROS.given(size=7, fill_value=-2), sample("cut", *SOME_ZEROS.inputs, size=3, fill_value=-1)],
        "nonzero_static",
        dtypes=REALS,
    ),
    counting(
        "bucketize.Tensor",
        lambda x, steps, right: np.searchsorted(steps, x, "right" if right else "left"),
        [sample(side, SOUGHT, STEPS, right=side == "right") for side in ("left", "right")],
        "bucketize",
    ),
    counting(
        "bucketize.Scalar",
        lambda steps: np.searchsorted(steps, 5),
        sample("vector", STEPS),
        lambda t, steps: t.bucketize(5, steps),
    ),
    aten_op(
        "isin.Tensor_Tensor",
        np.isin,
        [sample("few", SOUGHT, STEPS, invert=False), sample("many", SOUGHT, tensor(40, low=4, high=9), invert=True)],
        "isin",
        dtypes=NUMBERS,
    ),
    aten_op("isin.Tensor_Scalar", lambda x, number: x == number, sample("matrix", SOUGHT, number=4), dtypes=NUMBERS),
    aten_op(
        "isin.Scalar_Tensor",
        lambda x, number: np.isin(number, x),
        [sample("present", STEPS, number=4), sample("absent", STEPS, number=5)],
        lambda t, x, number: t.isin(number, x),
        dtypes=NUMBERS,
    ),
    aten_op(
        "equal",
        np.array_equal,
        [sample("same", STEPS, STEPS), sample("last_differs", STEPS, tensor(values=[1, 3, 4, 0]))],
        lambda t, x, y: t.tensor(t.equal(x, y)),
        dtypes=REALS,
        traits=Traits(indirect=True),
    ),
    unique("_unique", unique_rows, REPEATING.inputs[0], 2, sorted=True, inverse=True),
    unique("_unique2", unique_rows, REPEATING.inputs[0], sorted=True, inverse=True, counts=True),
    unique("unique_dim", unique_rows, ROWS, axis=0, sorted=True, inverse=True, counts=True),
    unique("unique_dim_consecutive", runs_of_rows, ROWS, axis=0, inverse=True, counts=True),
    aten_op(
        "histc",
        lambda x, bins, low, high: np.histogram(x, bins, (low, high))[0],
        REPEATING.given(bins=3, low=1, high=5),
        dtypes=NUMBERS,
        out=giving(None),
    ),
    aten_op(
        "histogram.bin_ct",
        lambda x, weight: np.histogram(x, 4, (0, 8), weights=weight),
        REPEATING.given(WEIGHTS),
        lambda t, x, weight: t.histogram(x, 4, range=(0, 8), weight=weight),
    ),
    aten_op(
        "histogram.bins_tensor",
        lambda x, edges: np.histogram(x, edges, density=True),
        REPEATING.given(STEPS),
        lambda t, x, edges: t.histogram(x, edges, density=True),
    ),
    aten_op(
        "_histogramdd_bin_edges",
        lambda _: (np.linspace(0, 8, 5), np.linspace(0, 8, 3)),
        sample("points", POINTS),
        lambda t, x: t._histogramdd_bin_edges(x, **BOX),
    ),
    aten_op(
        "_histogramdd_from_bin_cts",
        lambda x: np.histogramdd(x, BOX["bins"], [(0, 8)] * 2)[0],
        sample("points", POINTS),
        lambda t, x: t._histogramdd_from_bin_cts(x, **BOX),
    ),
    aten_op(
        "_histogramdd_from_bin_tensors",
        lambda x, edges: np.histogramdd(x, [edges, edges])[0],
        sample("points", POINTS, STEPS),
        lambda t, x, edges: t._histogramdd_from_bin_tensors(x, [edges, edges]),
    ),
]
