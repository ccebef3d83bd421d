"""Ops that make a tensor from attributes."""

import numpy as np

from opgate.catalog import REALS, Aten, DType, Op, Sample, sample, tensor


def fill_values(dtype: DType) -> list[Sample]:
    values = [sample("matrix", fill_value=True if dtype is DType.BOOL else 2.5 if dtype.is_float else 7)]
    return [*values, sample("no_float32", fill_value=0.1).edge(main_modes=True)] if dtype is DType.FP64 else values


OPS = [
    Op(
        "full",
        lambda shape, fill_value, dtype: np.full(shape, fill_value),
        lambda dtype: [each.given(shape=[3, 5], dtype=dtype) for each in fill_values(dtype)],
        dtypes=REALS,
        paddle="full",
        torch=Aten("full", lambda t, shape, fill_value, dtype: t.full(shape, fill_value, dtype=dtype)),
    ),
    Op(
        "full_like",
        np.full_like,
        lambda dtype: [each.given(tensor(3, 5)) for each in fill_values(dtype)],
        dtypes=REALS,
        paddle="full_like",
        torch="full_like",
    ),
]
