"""Other values for the factors, bounds and modes of arithmetic, activations and matrix products."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, Array, DType, Op, tensor
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.scatter import index_add
from opgate.catalog.varied import by_schema, settings, varied

SHAPE = (2, 19)
MATRIX = tensor(*SHAPE)
POSITIVE = tensor(*SHAPE, low=1, high=3)
LARGER = tensor(*SHAPE, low=4, high=9)
SPREAD = tensor(*SHAPE, values=np.arange(38) * 0.75 - 13.875)
"""Exact in each float, and never on a bound."""
MASK = tensor(*SHAPE, dtype=DType.BOOL)
DIVIDENDS = tensor(values=[7, -7, 20, -20, 9, -1, 6, -6])
DIVISORS = tensor(values=[2, 2, -3, -3, 4, 5, 3, 3])
SIGNED = tuple(dtype for dtype in NUMBERS if dtype.is_float or dtype in (DType.INT64, DType.INT32))
ROUNDINGS = {"floor": np.floor, "trunc": np.trunc}


def factors(name: str, **fixed: Any) -> dict[str, dict[str, Any]]:
    values = {"fraction": 0.3, "negative": -3, "large": 1024, "zero": 0}
    return {f"{label}_{name}": {**fixed, name: value} for label, value in values.items()}


def scaled_sums(kernel: str, entry: str, function: Callable[..., Any]) -> list[Op]:
    tensors = settings(MATRIX, POSITIVE, **factors("alpha"))
    number = settings(MATRIX, number_and_alpha={"other": 5, "alpha": 3})
    return [
        by_schema(f"{kernel}.Tensor", function, tensors, entry=entry, dtypes=SIGNED),
        by_schema(f"{kernel}.Scalar", function, number, entry=entry, dtypes=SIGNED),
    ]


def rounded_quotient(x: Array, other: Any, rounding_mode: str) -> Array:
    return np.asarray(ROUNDINGS[rounding_mode](x / other)).astype(x.dtype)


def added_product(kernel: str, product: Callable[..., Any], *shapes: tuple[int, ...]) -> Op:
    """torch promises not to read the addend when `beta` is 0."""

    def reference(addend: Array, x: Array, y: Array, beta: float, alpha: float) -> Array:
        out = (beta * addend if beta else 0) + alpha * product(x, y)
        return np.asarray(np.maximum(out, 0) if kernel == "_addmm_activation" else out)

    addend, *operands = (tensor(*shape, low=0.25) for shape in shapes)
    unread = tensor(*shapes[0], values=np.resize([np.nan, np.inf, 1, -np.inf], shapes[0]))
    samples = settings(addend, *operands, **SCALES) + settings(unread, *operands, unread_addend={"beta": 0, "alpha": 2})
    return by_schema(kernel, reference, samples)


def elu(x: Array, alpha: float, scale: float, input_scale: float) -> Array:
    return np.asarray(scale * np.where(x > 0, x, alpha * np.expm1(x * input_scale)))


def logit(x: Array, eps: float) -> Array:
    clipped = x.clip(eps, 1 - eps)
    return np.asarray(np.log(clipped / (1 - clipped)))


def activation(name: str, reference: Callable[..., Any], torch: str, grad: str | None, **attrs: dict[str, Any]) -> Op:
    """Both frameworks take the attributes in this order."""

    def call(module: Any, x: Any, **given: Any) -> Any:
        return getattr(module.nn.functional, torch)(x, *given.values())

    return by_schema(
        torch, reference, settings(SPREAD, **attrs), call, entry=name, grad=grad, paddle=call, pointwise=True
    )


SCALES = {
    "unit_factors": {"beta": 1.0, "alpha": 1.0},
    "large_beta": {"beta": 512.0, "alpha": 0.5},
    "large_alpha": {"beta": -0.5, "alpha": 512.0},
    "zero_alpha": {"beta": 2.0, "alpha": 0.0},
}
BATCHES = (2, 3, 4), (2, 4, 5)

OPS = [
    *scaled_sums("add", "add", lambda x, other, alpha: x + alpha * other),
    *scaled_sums("sub", "subtract", lambda x, other, alpha: x - alpha * other),
    *scaled_sums("rsub", "rsub", lambda x, other, alpha: other - alpha * x),
    *scaled_sums("_add_relu", "_add_relu", lambda x, other, alpha: np.maximum(x + alpha * other, 0)),
    by_schema(
        "addcmul", lambda x, y, z, value: x + value * y * z, settings(LARGER, MATRIX, POSITIVE, **factors("value"))
    ),
    by_schema(
        "addcdiv", lambda x, y, z, value: x + value * y / z, settings(LARGER, MATRIX, POSITIVE, **factors("value"))
    ),
    by_schema(
        "lerp.Scalar",
        lambda x, y, weight: x + weight * (y - x),
        settings(MATRIX, LARGER, late_weight={"weight": 0.75}, **factors("weight")),
    ),
    by_schema(
        "index_add",
        lambda x, index, rows, alpha: index_add(x, index, alpha * rows, 0),
        settings(tensor(4, 3), at([3, 0, 3]), tensor(3, 3, low=1), **factors("alpha")),
        lambda t, x, index, rows, alpha: t.index_add(x, 0, index, rows, alpha=alpha),
        dtypes=SIGNED,
    ),
    by_schema(
        "div.Tensor_mode",
        rounded_quotient,
        settings(DIVIDENDS, DIVISORS, **{mode: {"rounding_mode": mode} for mode in ROUNDINGS}),
        entry="div_Tensor_mode",
        dtypes=SIGNED,
    ),
    by_schema(
        "div.Scalar_mode",
        rounded_quotient,
        settings(DIVIDENDS, **{f"{mode}_by_number": {"other": -3, "rounding_mode": mode} for mode in ROUNDINGS}),
        entry="div_Tensor_mode",
        dtypes=SIGNED,
    ),
    added_product("addmm", np.matmul, (3, 5), (3, 4), (4, 5)),
    added_product("_addmm_activation", np.matmul, (5,), (3, 4), (4, 5)),
    added_product("addmv", np.matmul, (5,), (5, 4), (4,)),
    added_product("addr", np.outer, (3, 5), (3,), (5,)),
    added_product("baddbmm", np.matmul, (2, 3, 5), *BATCHES),
    added_product("addbmm", lambda x, y: (x @ y).sum(0), (3, 5), *BATCHES),
    *(
        varied(
            name,
            lambda addend, x, y, beta, alpha: beta * addend + alpha * (x @ y),
            settings(*(tensor(*batch, *shape, low=0.25) for shape in ((3, 5), (3, 4), (4, 5))), **SCALES),
            paddle=name,
            grad=True,
        )
        for name, batch in (("addmm", ()), ("baddbmm", (2,)))
    ),
    by_schema(
        "elu",
        elu,
        settings(SPREAD, scales={"alpha": 3.0, "scale": 1.5, "input_scale": 0.25}),
        grad="elu_backward",
        pointwise=True,
    ),
    activation(
        "hardtanh",
        lambda x, low, high: x.clip(low, high),
        "hardtanh",
        "hardtanh_backward",
        wide={"low": -9.0, "high": 6.0},
    ),
    activation(
        "leaky_relu",
        lambda x, slope: np.where(x > 0, x, slope * x),
        "leaky_relu",
        "leaky_relu_backward",
        steep={"slope": 64.0},
        falling={"slope": -0.5},
    ),
    activation(
        "softshrink",
        lambda x, width: x - x.clip(-width, width),
        "softshrink",
        "softshrink_backward",
        wide={"width": 8.0},
    ),
    activation(
        "hard_shrink",
        lambda x, width: x * (np.abs(x) > width),
        "hardshrink",
        "hardshrink_backward",
        wide={"width": 8.0},
    ),
    by_schema(
        "threshold",
        lambda x, threshold, value: np.where(x > threshold, x, value),
        settings(SPREAD, large_value={"threshold": -6.0, "value": 512.0}),
        entry="thresholded_relu",
        grad="threshold_backward",
        paddle="nn.functional.thresholded_relu",
        pointwise=True,
    ),
    by_schema(
        "logit",
        logit,
        settings(tensor(values=[0.03125, 0.25, 0.625, 0.96875]), eps={"eps": 0.125}),
        grad="logit_backward",
        paddle="logit",
        pointwise=True,
    ),
    by_schema(
        "round.decimals",
        lambda x, decimals: np.round(x, decimals),
        settings(tensor(values=[14, -26, 117, 3]), tens={"decimals": -1}),
        entry="round_decimals",
    ),
    by_schema(
        "clamp.Tensor",
        lambda x, bound, side: np.maximum(x, bound) if side == "min" else np.minimum(x, bound),
        settings(MATRIX, MATRIX, only_min={"side": "min"}, only_max={"side": "max"}),
        lambda t, x, bound, side: t.clamp(x, **{side: bound}),
        entry="clamp_Tensor",
        dtypes=SIGNED,
    ),
    by_schema(
        "masked_fill.Scalar",
        lambda x, mask, value: np.where(mask, value, x),
        settings(MATRIX, MASK, infinity={"value": -np.inf}, large_value={"value": -8192}),
        paddle="masked_fill",
        dtypes=SIGNED,
    ),
    by_schema(
        "masked_fill.Tensor",
        lambda x, mask, value: np.where(mask, value, x),
        settings(MATRIX, MASK, tensor(values=5), tensor_value={}),
        dtypes=SIGNED,
    ),
]
