"""Other values for the options of reductions, scans and scatters, and ties for the ops that rank."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, Array, DType, Op, tensor
from opgate.catalog.aten import giving
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.scatter import put_along_axis
from opgate.catalog.ops.sorting import REPEATING, WHOLE, with_indices
from opgate.catalog.varied import by_schema, only_deep, settings, varied

ROWS = tensor(3, 5, low=0.5, high=2)
TIED = tensor(2, 21, values=np.resize([3, 1, 7, 3, 7, 1, 1, 4], 42))
TIES = settings(TIED, ties={})
STEPS = tensor(values=[1, 3, 3, 5, 9])
SOUGHT = tensor(values=[3, 0, 6, 9, 10])
PUT = tensor(values=[[1, 6, 3], [5, 2, 8]]), at([[2, 0, 2], [1, 1, 0]]), tensor(values=[[4, 2, 8], [3, 9, 4]])


def moment(name: str, function: Callable[..., Any]) -> Op:
    return by_schema(
        f"{name}.correction",
        lambda x, dim, correction, keepdim: function(x, tuple(dim), ddof=correction, keepdims=keepdim),
        settings(
            tensor(3, 8),
            no_correction={"dim": [1], "correction": 0, "keepdim": True},
            large_correction={"dim": [1], "correction": 5, "keepdim": False},
        ),
    )


def widened(kernel: str, function: Callable[..., Any], *axis: int, entry: str = "") -> list[Op]:
    """16-bit inputs give an fp32 result. fp32 gives fp64 only under `deep`, since many devices lack that dtype."""

    def call(t: Any, x: Any, dtype: Any) -> Any:
        return getattr(t.ops.aten, kernel)(x, *axis, dtype=dtype)

    def to(wider: DType, *dtypes: DType) -> Op:
        samples = settings(ROWS, **{"wider_dtype" if axis else "wider_dtype_of_all": {"dtype": wider}})
        options: dict[str, Any] = {"entry": entry, "dtypes": dtypes, "out": giving(wider)}
        return by_schema(kernel, lambda x, dtype: function(x, *axis), samples, call, **options)

    return [to(DType.FP32, DType.FP16, DType.BF16), *only_deep(to(DType.FP64, DType.FP32))]


def scan(function: np.ufunc, x: Array, exclusive: bool, reverse: bool) -> Array:
    step = -1 if reverse else 1
    started = np.insert(x[:, ::step], 0, function.identity, 1)
    totals = function.accumulate(started, 1)
    return np.asarray((totals[:, :-1] if exclusive else totals[:, 1:])[:, ::step])


def stable_sort(x: Array, descending: bool) -> tuple[Array, Array]:
    order = np.argsort(-x if descending else x, 1, kind="stable")
    return np.take_along_axis(x, order, 1), order


def tied(kernel: str, columns: Any, call: Callable[..., Any], paddle: Callable[..., Any] | None = None) -> Op:
    """Which of the equal elements an index names is left open, so only the values are compared."""
    return by_schema(kernel, lambda x: np.sort(x)[:, columns], TIES, call, paddle=paddle, dtypes=NUMBERS)


def first_extreme(name: str, function: Callable[..., Any]) -> Op:
    """torch promises the first of equal values."""

    def reference(x: Array, dim: int, keepdim: bool) -> tuple[Array, Array]:
        places = function(x, dim, keepdims=keepdim)
        return np.take_along_axis(x, places, dim), places

    samples = settings(TIED, ties={"dim": 1, "keepdim": True})
    return by_schema(f"{name}.dim", reference, samples, entry=f"{name}_dim", dtypes=NUMBERS, out=with_indices)


def without_self(x: Array, index: Array, values: Array, reduce: str) -> Array:
    counts = put_along_axis(np.zeros_like(x), index, np.ones_like(values), 1, "add")
    how, start = {"prod": ("mul", 1), "amax": ("amax", -np.inf)}.get(reduce, ("add", 0))
    combined = put_along_axis(np.full_like(x, start), index, values, 1, how)
    return np.where(counts, combined / counts if reduce == "mean" else combined, x)


def triangular_solution(a: Array, b: Array, upper: bool, left: bool, unitriangular: bool) -> Array:
    triangle = np.triu(a) if upper else np.tril(a)
    if unitriangular:
        np.fill_diagonal(triangle, 1)
    return np.asarray(np.linalg.inv(triangle) @ b if left else b @ np.linalg.inv(triangle))


def top(module: Any, x: Any) -> Any:
    return module.topk(x, 8)[0]


def kth(module: Any, x: Any) -> Any:
    return module.kthvalue(x, 9, 1, True)[0]


DIRECTIONS = settings(
    ROWS, exclusive={"exclusive": True, "reverse": False}, reverse={"exclusive": False, "reverse": True}
)

OPS = [
    moment("var", np.var),
    moment("std", np.std),
    by_schema(
        "aminmax",
        lambda x, dim, keepdim: (x.min(dim, keepdims=keepdim), x.max(dim, keepdims=keepdim)),
        settings(ROWS, kept_axis={"dim": 0, "keepdim": True}),
    ),
    by_schema(
        "kthvalue",
        lambda x, k, dim: (np.sort(x, dim)[k - 1], np.argsort(x, dim)[k - 1]),
        settings(tensor(5, 3, distinct=True), first_axis={"k": 5, "dim": 0}),
        out=with_indices,
    ),
    *(op for name in ("sum", "mean", "prod", "nansum") for op in widened(name, getattr(np, name))),
    *(op for name in ("sum", "mean", "prod", "cumsum", "cumprod") for op in widened(name, getattr(np, name), 1)),
    *widened("linalg_vector_norm", np.linalg.norm, entry="p_norm"),
    varied(
        "cumsum",
        partial(scan, np.add),
        DIRECTIONS,
        paddle=lambda p, x, exclusive, reverse: p._C_ops.cumsum(x, 1, False, exclusive, reverse),
        grad=True,
    ),
    varied(
        "cumprod",
        partial(scan, np.multiply),
        DIRECTIONS,
        paddle=lambda p, x, exclusive, reverse: p._C_ops.cumprod(x, 1, exclusive, reverse),
        grad=True,
    ),
    by_schema(
        "sort.stable",
        stable_sort,
        settings(TIED, stable_rising={"descending": False}, stable_falling={"descending": True}),
        lambda t, x, descending: t.sort(x, stable=True, dim=1, descending=descending),
        entry="argsort",
        paddle=lambda p, x, descending: p._C_ops.argsort(x, 1, descending, True),
        dtypes=NUMBERS,
        out=with_indices,
    ),
    tied("topk", slice(None, -9, -1), top, top),
    tied("kthvalue", [8], kth, kth),
    tied("median", [10], lambda t, x: t.median(x, 1, True)[0]),
    tied("nanmedian", [10], lambda t, x: t.nanmedian(x, 1, True)[0]),
    first_extreme("max", np.argmax),
    first_extreme("min", np.argmin),
    by_schema(
        "searchsorted",
        lambda steps, values, out_int32: np.searchsorted(steps, values),
        settings(STEPS, SOUGHT, int32_output={"out_int32": True}),
        paddle="searchsorted",
        out=giving(DType.INT32),
    ),
    by_schema(
        "bincount",
        np.bincount,
        settings(*REPEATING.inputs, minlength={"minlength": 300}),
        paddle="bincount",
        dtypes=WHOLE,
        out=giving(DType.INT64),
    ),
    by_schema(
        "scatter_reduce",
        without_self,
        settings(*PUT, **{f"{how}_of_new": {"reduce": how} for how in ("sum", "prod", "mean", "amax")}),
        lambda t, x, index, values, reduce: t.scatter_reduce(x, 1, index, values, reduce, include_self=False),
        entry="put_along_axis",
    ),
    by_schema(
        "linalg_solve_triangular",
        triangular_solution,
        settings(
            tensor(3, 3, low=1),
            tensor(3, 3),
            upper_right={"upper": True, "left": False, "unitriangular": False},
            unit_diagonal={"upper": False, "left": True, "unitriangular": True},
        ),
        dtypes=(DType.FP64, DType.FP32),
    ),
]
