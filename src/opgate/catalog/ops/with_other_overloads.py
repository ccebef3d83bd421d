"""torch's overloads that have a kernel of their own, and that an op's main entry does not call.

This module sorts last, so that an op's main entry is the first of its kernel. Probing and replays take the first.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, NUMBERS, REALS, Array, Aten, DType, Op, Sample, sample, tensor
from opgate.catalog.aten import aten_op
from opgate.catalog.ops.comparison import COMPARISONS

SHAPE = (5, 16)
MATRIX = tensor(*SHAPE)
POSITIVE = tensor(*SHAPE, low=1, high=3)
SMALL = tensor(*SHAPE, values=np.resize([0, 1, 1, 0, 1, 0, 0], 80))
PLACES = tensor(2, 3, dtype=DType.INT64, values=[4, 0, 9, 15, 7, 2])
ROWS = tensor(2, 16)


def overload(
    name: str,
    reference: Callable[..., Any],
    *samples: Sample,
    dtypes: Sequence[DType] = NUMBERS,
    call: Callable[..., Any] | None = None,
    **options: Any,
) -> Op:
    """Return an entry for an overload such as `eq.Scalar`."""
    return aten_op(name, reference, samples, call, dtypes=dtypes, domain=None, **options)


def comparison(kernel: str, function: Callable[..., Any]) -> Op:
    other = 0 if kernel in ("gt", "le") else 1  # so that some answers are true and some false
    cases = sample("matrix", SMALL, other=other)
    return overload(f"{kernel}.Scalar", lambda x, other: function(x, other), cases, dtypes=REALS)


def arithmetic(kernel: str, function: Callable[..., Any], dtypes: Sequence[DType] = NUMBERS) -> Op:
    """Python's operators make a tensor of the number, so only a direct call reaches this overload."""
    return overload(
        f"{kernel}.Scalar",
        lambda x, other: function(x, other),
        sample("matrix", tensor(*SHAPE, low=4, high=9), other=3),
        dtypes=dtypes,
        call=lambda t, x, other: getattr(t.ops.aten, kernel).Scalar(x, other),
    )


def truth(kernel: str, function: Callable[..., Any]) -> list[Op]:
    """One answer cannot be both too high and too low, so there are samples with either."""
    whole = [sample("zeros", tensor(values=[0, 0, 0])), sample("ones", tensor(values=[1, 1, 1]))]
    rows = sample("rows", tensor(3, 2, values=[0, 0, 0, 1, 1, 1]), axis=1)
    several = sample("rows", *rows.inputs, axes=[1])
    return [
        overload(f"{kernel}.default", function, *whole, sample("mixed", tensor(values=[1, 0, 1])), dtypes=REALS),
        overload(f"{kernel}.dim", function, rows, dtypes=REALS),
        overload(f"{kernel}.dims", lambda x, axes: function(x, tuple(axes)), several, dtypes=REALS),
    ]


def scattered(x: Array, places: Array, values: Any, combine: Callable[..., Any]) -> Array:
    result = x.copy()
    np.put_along_axis(result, places, combine(np.take_along_axis(x, places, 1), values), 1)
    return result


def lower_middle(x: Array) -> Array:
    return np.asarray(np.sort(x.ravel())[(x.size - 1) // 2])


OPS = [
    *(comparison(kernel, function) for _, function, kernel in COMPARISONS),
    arithmetic("add", np.add),
    arithmetic("sub", np.subtract),
    arithmetic("mul", np.multiply),
    arithmetic("div", np.divide, FLOATS),
    overload("sum.default", np.sum, sample("matrix", POSITIVE), dtypes=(*FLOATS, DType.INT64)),
    overload("mean.default", np.mean, sample("matrix", POSITIVE), dtypes=FLOATS),
    *truth("all", np.all),
    *truth("any", np.any),
    overload("clamp.Tensor", np.clip, sample("matrix", MATRIX, SMALL, POSITIVE)),
    overload(
        "div.Tensor_mode",
        lambda x, y: x // y,
        sample("matrix", tensor(values=[7, 20, 9, 3]), tensor(values=[2, 3, 4, 5])),
        call=lambda t, x, y: t.div(x, y, rounding_mode="floor"),
    ),
    Op(
        "eye_out",
        lambda rows, dtype: np.eye(rows),
        lambda dtype: [sample("square", rows=5, dtype=dtype)],
        dtypes=REALS,
        torch=Aten("eye", lambda t, rows, dtype: t.ops.aten.eye.out(rows, out=t.empty(0, dtype=dtype))),
        form="eye.out",
        domain=None,
    ),
    overload(
        "fill_.Tensor",
        np.full_like,
        sample("matrix", MATRIX, tensor(values=3)),
        call=lambda t, x, value: x.clone().fill_(value),
    ),
    overload(
        "lerp.Scalar",
        lambda x, y, weight: x + weight * (y - x),
        sample("matrix", MATRIX, POSITIVE, weight=0.25),
        dtypes=FLOATS,
    ),
    overload(
        "masked_fill_.Scalar",
        lambda x, mask, value: np.where(mask, value, x),
        sample("matrix", MATRIX, tensor(*SHAPE, dtype=DType.BOOL), value=3),
        call=lambda t, x, mask, value: x.clone().masked_fill_(mask, value),
    ),
    overload("median.default", lower_middle, sample("matrix", POSITIVE)),
    overload("nanmedian.default", lower_middle, sample("matrix", POSITIVE)),
    overload(
        "pow.Scalar",
        lambda x, base: base**x,
        sample("matrix", POSITIVE, base=2),
        call=lambda t, x, base: t.pow(base, x),
    ),
    overload(
        "remainder.Scalar_Tensor",
        lambda x, dividend: dividend % x,
        sample("matrix", tensor(values=[2, 3, 4, 7]), dividend=11),
        call=lambda t, x, dividend: t.remainder(dividend, x),
    ),
    overload(
        "round.decimals",
        lambda x, decimals: np.round(x, decimals),
        sample("matrix", tensor(values=[0.125, -1.375, 2.0625, 0.6875]), decimals=1),
        dtypes=FLOATS,
        call=lambda t, x, decimals: t.round(x, decimals=decimals),
    ),
    overload(
        "scatter.value",
        lambda x, places, value: scattered(x, places, value, lambda _, new: new),
        sample("matrix", ROWS, PLACES, value=3),
        call=lambda t, x, places, value: t.scatter(x, 1, places, value),
    ),
    overload(
        "scatter.value_reduce",
        lambda x, places, value: scattered(x, places, value, np.add),
        sample("matrix", ROWS, PLACES, value=3),
        call=lambda t, x, places, value: t.scatter(x, 1, places, value, reduce="add"),
    ),
    overload(
        "scatter.reduce",
        lambda x, places, values: scattered(x, places, values, np.add),
        sample("matrix", ROWS, PLACES, tensor(2, 3)),
        call=lambda t, x, places, values: t.scatter(x, 1, places, values, reduce="add"),
    ),
    overload(
        "searchsorted.Scalar",
        lambda steps, value: np.searchsorted(steps, value),
        sample("vector", tensor(values=[1, 2, 4, 6, 9]), value=5),
        out=lambda *_, **__: DType.INT64,
    ),
]
