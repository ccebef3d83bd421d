"""Ops that make a tensor from attributes."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog import REALS, Array, Aten, DType, Op, Sample, sample, tensor
from opgate.catalog.samples import OFF_WIDTH

NO_FLOAT32 = {DType.FP64: 0.1, DType.INT64: 2**40 + 1, DType.INT32: 2**24 + 1}
"""Values that change on their way through a float32 attribute."""


def usual(dtype: DType) -> float:
    return True if dtype is DType.BOOL else 2.5 if dtype.is_float else 7


def fills(dtype: DType) -> list[Sample]:
    """Samples with a `shape` and a `fill_value`."""
    edges = {"scalar": [], "empty": [2, 0], "off_width": [OFF_WIDTH]}
    samples = [sample("matrix", shape=[3, 5], fill_value=usual(dtype))]
    samples += [sample(name, shape=shape, fill_value=usual(dtype)).edge() for name, shape in edges.items()]
    values = {"minus_infinity": -np.inf, "nan": np.nan} if dtype.is_float else {}
    samples += [sample(name, shape=[3], fill_value=value).edge().forward_only() for name, value in values.items()]
    exact = {"no_float32": NO_FLOAT32[dtype]} if dtype in NO_FLOAT32 else {}
    exact |= {"no_float64": 2**53 + 1} if dtype is DType.INT64 else {}
    return samples + [sample(name, shape=[3], fill_value=value).edge(main_modes=True) for name, value in exact.items()]


def fills_like(dtype: DType) -> list[Sample]:
    """The same, with an input in place of the shape."""
    samples = [
        replace(each, inputs=(tensor(*each.attrs["shape"]),), attrs={"fill_value": each.attrs["fill_value"]})
        for each in fills(dtype)
    ]
    return [*samples, samples[0].strided()]


def batch_fills(dtype: DType) -> list[Sample]:
    def batch(name: str, *like: int, value: float = usual(dtype), source: int = 0, target: int = 0) -> Sample:
        return sample(name, tensor(*like), shape=[2, 5], value=value, source=source, target=target)

    samples = [batch("rows", 3, 4), batch("columns", 3, 4, source=1, target=1), batch("empty", 0, 4).edge()]
    if dtype in NO_FLOAT32:
        samples.append(batch("no_float32", 3, 4, value=NO_FLOAT32[dtype]).edge(main_modes=True))
    return samples


def full_batch_size_like(x: Array, shape: list[int], value: float, source: int, target: int) -> Array:
    return np.full([*shape[:target], x.shape[source], *shape[target + 1 :]], value)


def paddle_batch_fill(p: Any, x: Any, shape: list[int], value: float, source: int, target: int) -> Any:
    place = p.framework._current_expected_place()
    return p._C_ops.full_batch_size_like(x, shape, x.dtype, value, source, target, place)


def listed_values(dtype: DType) -> list[Sample]:
    values = [n % 3 == 0 if dtype is DType.BOOL else n / 4 - 1 if dtype.is_float else n + 1 for n in range(12)]
    samples = [sample("matrix", shape=[3, 4], values=values), sample("scalar", shape=[], values=values[:1]).edge()]
    if dtype.is_float:
        samples.append(sample("special", shape=[3], values=[np.nan, -np.inf, 1.5]).edge())
    if dtype in NO_FLOAT32:
        samples.append(sample("no_float32", shape=[1], values=[NO_FLOAT32[dtype]]).edge(main_modes=True))
    return [each.given(dtype=dtype) for each in samples]


def paddle_assign_value(p: Any, shape: list[int], values: list[float], dtype: str) -> Any:
    out = p.empty(shape, dtype)
    return p._C_ops.assign_value_(out, shape, out.dtype, values, p.framework._current_expected_place())


def eyes(dtype: DType) -> list[Sample]:
    edges = {"tall": (5, 2), "one": (1, 1), "empty_rows": (0, 3), "empty_columns": (3, 0)}
    samples = [sample("square", rows=4, columns=4), sample("wide", rows=3, columns=5)]
    samples += [sample(name, rows=rows, columns=columns).edge() for name, (rows, columns) in edges.items()]
    return [each.given(dtype=dtype) for each in samples]


OPS = [
    Op(
        "full",
        lambda shape, fill_value, dtype: np.full(shape, fill_value),
        lambda dtype: [each.given(dtype=dtype) for each in fills(dtype)],
        dtypes=REALS,
        paddle="full",
        torch=Aten("full", lambda t, shape, fill_value, dtype: t.full(shape, fill_value, dtype=dtype)),
    ),
    Op("full_like", np.full_like, fills_like, dtypes=REALS, paddle="full_like", torch="full_like"),
    Op(
        "fill",
        np.full_like,
        fills_like,
        dtypes=REALS,
        paddle=lambda p, x, fill_value: p._C_ops.fill(x, fill_value),
        torch="fill",
        grad=True,
        pointwise=True,
    ),
    Op("full_batch_size_like", full_batch_size_like, batch_fills, dtypes=REALS, paddle=paddle_batch_fill),
    Op(
        "assign_value",
        lambda shape, values, dtype: np.reshape(values, shape),
        listed_values,
        dtypes=REALS,
        paddle=paddle_assign_value,
    ),
    Op(
        "eye",
        lambda rows, columns, dtype: np.eye(rows, columns),
        eyes,
        dtypes=REALS,
        paddle=lambda p, rows, columns, dtype: p.eye(rows, columns, dtype),
        torch=Aten("eye", lambda t, rows, columns, dtype: t.eye(rows, columns, dtype=dtype)),
    ),
]
