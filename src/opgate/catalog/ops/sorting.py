"""Sorting, order statistics, searching and counting."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, REALS, Array, Aten, Case, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.ranges import FLAG, one_axis

WHOLE = (DType.INT64, DType.INT32)


def ranked(x: Array, axis: int, descending: bool) -> tuple[Array, Array]:
    order = np.argsort(x, axis, kind="stable")
    order = np.flip(order, axis) if descending else order
    return np.take_along_axis(x, order, axis), order


def top(x: Array, k: int, axis: int, largest: bool) -> tuple[Array, ...]:
    return tuple(np.take(each, range(k), axis) for each in ranked(x, axis, largest))


def kth(x: Array, k: int, axis: int) -> tuple[Array, ...]:
    return tuple(np.take(each, k - 1, axis) for each in ranked(x, axis, False))


def lower_median(x: Array, axis: int) -> tuple[Array, ...]:
    return kth(x, (x.shape[axis] + 1) // 2, axis)


def unique(x: Array) -> tuple[Array, ...]:
    return np.unique(x, return_index=True, return_inverse=True, return_counts=True)


def unique_consecutive(x: Array) -> tuple[Array, Array, Array]:
    begins = np.concatenate([[True], x[1:] != x[:-1]])
    runs = begins.cumsum() - 1
    return x[begins], runs, np.bincount(runs)


def has_no_ties(case: Case) -> bool:
    """Which of two equal elements comes first is left open."""
    return bool(np.unique(case.values[0]).size == case.values[0].size)


def with_indices(dtype: DType, **_: Any) -> tuple[DType, DType]:
    return dtype, DType.INT64


def distinct(name: str, **attrs: Any) -> Sample:
    return sample(name, tensor(3, 6, low=0, high=99, distinct=True), **attrs)


def ranking(
    name: str, reference: Callable[..., Any], samples: list[Sample], ranges: dict[str, Any], **bindings: Any
) -> Op:
    domain = Domain(
        special=False, shapes="any", attrs={"axis": one_axis, **ranges}, where=has_no_ties, accuracy="exact"
    )
    return Op(name, reference, samples, dtypes=NUMBERS, grad=True, out=with_indices, domain=domain, **bindings)


def counting(count: int) -> Callable[..., list[DType]]:
    return lambda dtype: [dtype, *[DType.INT64] * count]


REPEATING = sample("repeating", tensor(values=[3, 3, 1, 7, 7, 7, 1, 4, 3]))
SEARCHES = [
    sample(side, tensor(values=[1, 3, 3, 5, 9]), tensor(values=[[3, 0, 6], [9, 4, 10]]), right=side == "right")
    for side in ("left", "right")
]
SOME_ZEROS = sample("matrix", tensor(values=[[0, 2, 0, 1], [0, 0, 0, 0], [3, 0, 1, 1]]))
as_index = partial(Op, out=lambda *_, **__: DType.INT64)

OPS = [
    ranking(
        "argsort",
        ranked,
        [distinct("rising", axis=-1, descending=False), distinct("falling", axis=0, descending=True)],
        {"descending": FLAG},
        paddle=lambda p, x, axis, descending: p._C_ops.argsort(x, axis, descending, False),
        torch=Aten("sort", lambda t, x, axis, descending: t.sort(x, axis, descending)),
    ),
    ranking(
        "topk",
        top,
        [distinct("largest", k=3, axis=-1, largest=True), distinct("smallest", k=2, axis=0, largest=False)],
        {"k": (1, 2, 6), "largest": FLAG},
        paddle="topk",
        torch="topk",
    ),
    ranking("kthvalue", kth, [distinct("second", k=2, axis=-1)], {"k": (1, 3, 6)}, paddle="kthvalue", torch="kthvalue"),
    ranking(
        "median",
        lower_median,
        [distinct("even", axis=-1), distinct("odd", axis=0)],
        {},
        paddle=lambda p, x, axis: p.median(x, axis, mode="min"),
        torch="median",
    ),
    ranking(
        "nanmedian",
        lower_median,
        [distinct("even", axis=-1), distinct("odd", axis=0)],
        {},
        paddle=lambda p, x, axis: p.nanmedian(x, axis, mode="min"),
        torch="nanmedian",
    ),
    as_index(
        "searchsorted",
        lambda steps, values, right: np.searchsorted(steps, values, "right" if right else "left"),
        SEARCHES,
        dtypes=NUMBERS,
        paddle="searchsorted",
        torch=Aten("searchsorted", "searchsorted"),
        domain=Domain(
            values=[(-np.inf, np.inf), None],
            special=False,
            where=lambda case: bool((np.diff(case.values[0]) >= 0).all()),
        ),
    ),
    Op(
        "unique",
        unique,
        [REPEATING],
        dtypes=NUMBERS,
        paddle=lambda p, x: p.unique(x, True, True, True),
        out=counting(3),
    ),
    Op(
        "unique_consecutive",
        unique_consecutive,
        [REPEATING],
        dtypes=NUMBERS,
        paddle=lambda p, x: p.unique_consecutive(x, True, True),
        torch=Aten("unique_consecutive", lambda t, x: t.unique_consecutive(x, True, True)),
        out=counting(2),
    ),
    as_index(
        "nonzero",
        np.argwhere,
        [SOME_ZEROS],
        dtypes=REALS,
        paddle="nonzero",
        torch="nonzero",
        domain=Domain(shapes="any"),
    ),
    as_index("bincount", np.bincount, [REPEATING], dtypes=WHOLE, paddle="bincount", torch="bincount"),
    as_index(
        "histogram",
        lambda x: np.histogram(x, 4, (0, 8))[0],
        [REPEATING],
        dtypes=NUMBERS,
        paddle=lambda p, x: p.histogram(x, 4, 0, 8),
    ),
    Op(
        "one_hot",
        lambda x: np.eye(8)[x],
        [REPEATING],
        dtypes=WHOLE,
        paddle=lambda p, x: p.nn.functional.one_hot(x, 8),
        out=lambda _: DType.FP32,
    ),
]
