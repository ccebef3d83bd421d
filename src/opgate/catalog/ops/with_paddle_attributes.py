"""Other values for the attributes and the optional inputs that only Paddle's ops have."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, DType, Op, tensor
from opgate.catalog.aten import giving
from opgate.catalog.derived import entry_of
from opgate.catalog.ops import convolution, optimizer, windows
from opgate.catalog.ops.group_norms import group_norm
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.linear_algebra import POSITIVE_DEFINITE, TRIANGLE, cholesky_solve, symmetric
from opgate.catalog.ops.losses import TARGET, binary_cross_entropy, huber
from opgate.catalog.ops.normalisation import EPSILON
from opgate.catalog.ops.pooling import pool_op, volumes
from opgate.catalog.ops.scatter import written
from opgate.catalog.ops.sorting import REPEATING
from opgate.catalog.ops.statistics import running_extreme
from opgate.catalog.ops.with_other_layer_options import PREDICTIONS
from opgate.catalog.ops.with_other_orders import PUT, ROWS, scan, without_self
from opgate.catalog.varied import changed, only_deep, settings, varied
from opgate.engine.traits import Traits

WIDE = (DType.FP64, DType.FP32)
DISTINCT = tensor(3, 5, distinct=True)


def one(
    name: str, label: str, reference: Callable[..., Any], call: Callable[..., Any], *inputs: Any, **options: Any
) -> Op:
    """An entry with one sample, whose binding holds the attributes."""
    return varied(name, reference, settings(*inputs, **{label: {}}), paddle=call, **options)


trained = partial(one, grad=True)


def channels_last(name: str, reference: Callable[..., Any], *shape: int) -> Op:
    return trained(
        name,
        "channels_last",
        lambda x: np.moveaxis(reference(np.moveaxis(x, -1, 1), 2), 1, -1),
        lambda p, x: getattr(p.nn.functional, name)(x, 2, data_format="NHWC"),
        tensor(*shape),
    )


def from_the_corner(x: Array) -> Array:
    """Twice the size. With `align_mode=1`, the first pixels coincide."""
    for axis in range(2, x.ndim):
        pixels = np.arange(x.shape[axis])
        shares = np.maximum(1 - np.abs((np.arange(2 * len(pixels)) / 2).clip(0, pixels[-1])[:, None] - pixels), 0)
        x = (x.swapaxes(axis, -1) @ shares.T).swapaxes(axis, -1)
    return x


def aligned_at_the_corner(mode: str, layout: str) -> Op:
    def call(p: Any, x: Any) -> Any:
        size = [2 * length for length in x.shape[2:]]
        return p.nn.functional.interpolate(x, size, mode=mode, align_mode=1, data_format=layout)

    return trained(f"{mode}_interp", "align_mode", from_the_corner, call, tensor(*(1, 1, 3, 2, 2)[: len(layout)]))


def amsgrad(*inputs: Array, decay: float) -> tuple[Array, ...]:
    """With betas of 0.5 and an epsilon of 2."""
    param, grad, rate, mean, squares, largest, power1, power2 = inputs
    mean, squares = (mean + grad) / 2, (squares + grad * grad) / 2
    largest = np.maximum(largest, squares)
    step = mean / (1 - power1[0]) / (np.sqrt(largest / (1 - power2[0])) + 2)
    return param - rate[0] * (decay * param + step), mean, squares, largest


def adam_steps(name: str, decay: float) -> list[Op]:
    def call(p: Any, *inputs: Any) -> Any:
        skip = inputs[8] if len(inputs) > 8 else None
        decaying = (1.0, decay, True) if decay else ()
        flags = False, 1000, False, True, True  # the last two are `use_global_beta_pow` and `amsgrad`
        outputs = getattr(p._C_ops, f"{name}_")(*inputs[:8], None, skip, 0.5, 0.5, 2.0, *decaying, *flags)
        return [outputs[n] for n in range(4)]

    inputs = list(optimizer.adam_inputs(DType.FP32, 2, 8))
    inputs.insert(5, inputs[4])
    inputs = [replace(spec, dtype=None) for spec in inputs]
    step = partial(one, name, dtypes=WIDE, traits=Traits(writes=range(8)))
    return [
        step("amsgrad", partial(amsgrad, decay=decay), call, *inputs),
        step("skipped_update", lambda *given: (given[0], *given[3:6]), call, *inputs, at([True], DType.BOOL)),
    ]


def moment(name: str, function: Callable[..., Any]) -> Op:
    return trained(
        name,
        "biased_estimate",
        lambda x: function(x, 1, keepdims=True),
        lambda p, x: getattr(p._C_ops, name)(x, [1], True, False, 0),
        tensor(3, 8),
        slack=2,  # as in the main entry
    )


def narrow_index(name: str, function: Callable[..., Any]) -> Op:
    return one(
        name,
        "int32_output",
        lambda x: function(x, 1),
        lambda p, x: getattr(p, name)(x, 1, dtype="int32"),
        DISTINCT,
        out=giving(None, DType.INT32) if name.startswith("cum") else giving(DType.INT32),
    )


def middle_mean(name: str) -> Op:
    return trained(
        name,
        "mean_of_the_middle",
        lambda x: np.median(x, 1, keepdims=True),
        lambda p, x: getattr(p, name)(x, 1, True),
        tensor(3, 6, distinct=True),
        dtypes=WIDE,
    )


def put_without_self(reduce: str) -> Op:
    return trained(
        "put_along_axis",
        f"only_new_{reduce}",
        partial(without_self, reduce={"mul": "prod"}.get(reduce, reduce)),
        lambda p, x, index, values: p.put_along_axis(x, index, values, 1, reduce, include_self=False),
        *PUT,
    )


OPS = [
    *adam_steps("adam", 0),
    *adam_steps("adamw", 0.25),
    trained(
        "huber_loss",
        "large_delta",
        partial(huber, delta=4.0),
        lambda p, x, y: p._C_ops.huber_loss(x, y, 4.0),
        PREDICTIONS,
        TARGET,
        pointwise=True,
    ),
    trained(
        "sigmoid_cross_entropy_with_logits",
        "positive_weight",
        lambda x, target, weight: weight * target * np.logaddexp(0, -x) + (1 - target) * np.logaddexp(0, x),
        lambda p, x, target, weight: p.nn.functional.binary_cross_entropy_with_logits(x, target, None, "none", weight),
        PREDICTIONS,
        TARGET,
        tensor(3, 8, low=0.5, high=4, grad=False),
        pointwise=True,
    ),
    trained(
        "cross_entropy_with_softmax",
        "probabilities",
        lambda x, label: -np.log(np.take_along_axis(x, label, 1)),
        lambda p, x, label: p._C_ops.cross_entropy_with_softmax(x, label, False, False, True, -100, -1)[1],
        tensor(3, 4, low=0.125, high=0.5),
        at([[1], [0], [3]]),
    ),
    trained(
        "label_smooth",
        "prior",
        lambda x, prior: x / 4 + prior * 0.75,
        lambda p, x, prior: p.nn.functional.label_smooth(x, prior, 0.75),
        ROWS,
        tensor(1, 5, low=0, high=1, grad=False),
    ),
    trained(
        "group_norm",
        "channels_last",
        lambda x, scale, bias: np.moveaxis(group_norm(np.moveaxis(x, -1, 1), scale, bias, 2), 1, -1),
        lambda p, x, scale, bias: p.nn.functional.group_norm(
            x, 2, weight=scale, bias=bias, epsilon=EPSILON, data_format="NHWC"
        ),
        tensor(1, 3, 2, 4),
        tensor(4),
        tensor(4),
    ),
    moment("var", np.var),
    moment("std", np.std),
    one(
        "sum",
        "wider_dtype",
        lambda x: x.sum(1),
        lambda p, x: p.sum(x, 1, "float32"),
        ROWS,
        dtypes=(DType.FP16, DType.BF16),
        out=giving(DType.FP32),
    ),
    trained("cumsum", "flattening", np.cumsum, lambda p, x: p.cumsum(x), ROWS),
    narrow_index("argmax", np.argmax),
    narrow_index("argmin", np.argmin),
    put_without_self("add"),
    *only_deep(
        aligned_at_the_corner("linear", "NCW"),
        aligned_at_the_corner("bilinear", "NCHW"),
        aligned_at_the_corner("trilinear", "NCDHW"),
        channels_last("pixel_shuffle", windows.pixel_shuffle, 1, 2, 3, 8),
        channels_last("pixel_unshuffle", windows.pixel_unshuffle, 1, 2, 4, 3),
        channels_last("channel_shuffle", entry_of("windows", "channel_shuffle").reference, 1, 2, 1, 6),
        channels_last("temporal_shift", windows.temporal_shift, 4, 1, 2, 4),
        changed(pool_op("pool3d", volumes("max"), "max_pool3d_with_indices"), max_channels_last={"last": True}),
        changed(
            pool_op("pool3d", volumes("avg"), "avg_pool3d"), tensor(1, 3, 4, 2, 2), avg_channels_last={"last": True}
        ),
        changed(entry_of("convolution", "conv3d"), same_padding={"padding": "SAME"}),
        changed(entry_of("convolution", "depthwise_conv2d"), same_padding={"padding": "SAME", "stride": [2, 2]}),
        changed(
            entry_of("convolution", "conv3d_transpose"),
            *convolution.VOLUME.inputs,
            groups={"groups": 2},
            output_padding={"stride": [2, 2, 2], "extra": 1},
        ),
        changed(
            entry_of("convolution", "conv3d_transpose"),
            tensor(1, 2, 3, 3, 2),
            tensor(2, 2, 2, 1, 2),
            channels_last={"last": True},
        ),
        narrow_index("cummax", partial(running_extreme, np.maximum)),
        narrow_index("cummin", partial(running_extreme, np.minimum)),
        middle_mean("median"),
        middle_mean("nanmedian"),
        *map(put_without_self, ("mul", "mean", "amax")),
        trained(
            "logcumsumexp",
            "reversal",
            lambda x: scan(np.logaddexp, x, False, True),
            lambda p, x: p._C_ops.logcumsumexp(x, 1, False, False, True),
            ROWS,
        ),
        trained(
            "p_norm",
            "flattening",
            lambda x: np.sqrt((x * x).sum()),
            lambda p, x: p._C_ops.p_norm(x, 2.0, -1, 1e-12, False, True),
            ROWS,
        ),
        trained(
            "frobenius_norm",
            "kept_axes",
            lambda x: np.sqrt((x * x).sum((0, 2), keepdims=True)),
            lambda p, x: p.linalg.matrix_norm(x, "fro", [0, 2], True),
            tensor(2, 3, 2),
        ),
        trained(
            "norm",
            "large_epsilon",
            lambda x: x / np.sqrt((x * x).sum(1, keepdims=True) + 4),
            lambda p, x: p._C_ops.norm(x, 1, 4.0, False)[0],
            ROWS,
        ),
        trained(
            "log_loss",
            "large_epsilon",
            partial(binary_cross_entropy, epsilon=0.5),
            lambda p, x, target: p.nn.functional.log_loss(x, target, 0.5),
            *entry_of("losses", "log_loss").samples_for(DType.FP32)[0].inputs,
        ),
        one(
            "round",
            "decimals",
            lambda x: np.round(x, -1),
            lambda p, x: p.round(x, -1),
            tensor(values=[14, -26, 117, 3]),
        ),
        trained(
            "trace",
            "other_axes",
            lambda x: np.trace(x, 1, 2, 0),
            lambda p, x: p.trace(x, 1, 2, 0),
            tensor(4, 2, 3, low=1),
        ),
        one("diag", "padding_value", lambda x: np.diag(x - 5) + 5, lambda p, x: p.diag(x, 0, 5), tensor(3)),
        one(
            "diag_embed",
            "other_axes",
            lambda x: np.eye(3)[:, None] * x,
            lambda p, x: p.diag_embed(x, 0, 0, 2),
            tensor(2, 3),
        ),
        trained(
            "fill_diagonal",
            "offset",
            lambda x: written(x, ([0, 1, 2], [1, 2, 3]), -512),
            lambda p, x: p._C_ops.fill_diagonal(x, -512.0, 1, False),
            tensor(4, 4),
        ),
        trained(
            "fill_diagonal_tensor",
            "offset",
            lambda x, values: written(x, ([1, 2], [0, 1]), values),
            lambda p, x, values: p._C_ops.fill_diagonal_tensor(x, values, 1, 1, 0),
            tensor(3, 4),
            tensor(2, grad=False),
        ),
        trained(
            "maxout",
            "last_axis",
            lambda x: x.reshape(1, 2, 1, 2, 3).max(4),
            lambda p, x: p.nn.functional.maxout(x, 3, 3),
            tensor(1, 2, 1, 6, distinct=True),
        ),
        one(
            "histogram",
            "weights",
            lambda x, weight: np.histogram(x, 3, (2, 8), weights=weight, density=True)[0],
            lambda p, x, weight: p.histogram(x, 3, 2, 8, weight, True),
            *REPEATING.inputs,
            tensor(9, low=0.5),
            dtypes=[DType.FP32],
        ),
        one(
            "unique",
            "axis",
            lambda x: np.unique(x, axis=1),
            lambda p, x: p.unique(x, axis=1),
            tensor(values=[[3, 1, 3], [2, 5, 2]]),
        ),
        one(
            "unique_consecutive",
            "axis",
            lambda x: x[:, 1:],
            lambda p, x: p.unique_consecutive(x, axis=1),
            tensor(values=[[3, 3, 1], [2, 2, 5]]),
        ),
        one(
            "cholesky",
            "upper",
            lambda x: np.linalg.cholesky(x).T,
            lambda p, x: p.linalg.cholesky(symmetric(x), True),
            POSITIVE_DEFINITE,
            dtypes=WIDE,
        ),
        one(
            "cholesky_solve",
            "upper",
            cholesky_solve,
            lambda p, x, right: p.linalg.cholesky_solve(right, x.T, True),
            TRIANGLE,
            tensor(3, 2),
            dtypes=WIDE,
        ),
        trained(
            "triangular_solve",
            "transposed_unit_upper",
            lambda x, right: np.linalg.solve(np.triu(x, 1).T + np.eye(3), right),
            lambda p, x, right: p.linalg.triangular_solve(x, right, True, True, True),
            POSITIVE_DEFINITE,
            tensor(3, 2),
            dtypes=WIDE,
        ),
    ),
]
