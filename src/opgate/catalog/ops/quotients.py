"""Integer quotients that are rounded in a chosen direction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgate.catalog import INTS, Array, Aten, DType, Op, Sample, sample, tensor
from opgate.catalog.ops.binary import apart, drawn_from


def truncated_quotient(x: Array, y: Array) -> Array:
    return np.asarray((x - np.fmod(x, y)) // y)


def quotient(name: str, reference: Callable[..., Any], mode: str, **options: Any) -> Op:
    def samples(dtype: DType) -> list[Sample]:
        return [sample(f"rounded_by_{mode}", tensor(2, 19), tensor(2, 19))]

    torch = Aten("div", lambda t, x, y: t.div(x, y, rounding_mode=mode))
    return Op(name, reference, drawn_from(apart, samples), dtypes=INTS, torch=torch, pointwise=True, **options)


OPS = [
    quotient("trunc_divide", truncated_quotient, "trunc", paddle="_C_ops.trunc_divide"),
    quotient("div_Tensor_mode", np.floor_divide, "floor"),
]
