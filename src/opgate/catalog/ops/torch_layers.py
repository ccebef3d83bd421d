"""Losses, normalisations and simulated quantisation, as only torch has them."""

import math
from itertools import groupby, product
from typing import Any

import numpy as np

from opgate.catalog import Array, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.aten import aten_op
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.normalisation import (
    EPSILON,
    MOMENTUM,
    RMS_SAMPLES,
    UPDATES_STATISTICS,
    batch_inputs,
    batch_norm,
    rms_norm,
    running_statistics,
    softmax,
)
from opgate.catalog.ops.optimizer import state_dtype

FINITE = Domain(special=False)
REDUCTIONS = {"none": 0, "mean": 1, "sum": 2}


def reduced(losses: Array, reduction: int) -> Array:
    return np.asarray((losses, losses.mean(), losses.sum())[reduction])


def loss(name: str, reference: Any, *inputs: Any, call: Any = None, **attrs: Any) -> Op:
    """A loss with a sample for each reduction, which is its last argument."""
    samples = [sample(how, *inputs, **attrs, reduction=number) for how, number in REDUCTIONS.items()]
    return aten_op(name, reference, samples, call, grad=f"{name.removesuffix('_forward')}_backward", domain=FINITE)


def multi_margin(x: Array, label: Array, weight: Array, reduction: int) -> Array:
    """With squares, and a margin of 1.5."""
    shortfall = np.maximum(1.5 - np.take_along_axis(x, label[:, None], 1) + x, 0) ** 2
    return reduced((shortfall.sum(1) - 1.5**2) * weight[label] / x.shape[1], reduction)


def multilabel_margin(x: Array, labels: Array, reduction: int) -> Array:
    """A row's labels end at the first -1."""
    losses = []
    for row, listed in zip(x, labels.tolist(), strict=True):
        right = listed[: listed.index(-1)]
        losses.append(np.maximum(1 - row[right, None] + np.delete(row, right), 0).sum() / len(row))
    return reduced(np.array(losses), reduction)


def image_likelihood(x: Array, label: Array, weight: Array, reduction: int) -> Array:
    """Class 1 is ignored, and the mean is a weighted one."""
    weights = weight[label] * (label != 1)
    losses = -np.take_along_axis(x, label[:, None], 1)[:, 0] * weights
    return reduced(losses / (weights.mean() if reduction == REDUCTIONS["mean"] else 1), reduction)


def ctc(x: Array, targets: Array, *_: Array) -> Array:
    """Adds up the chances of all paths that spell the target, once repeats and then the blank, 0, are dropped."""
    chances = softmax(x, 2)
    losses = []
    for row, (steps, length) in enumerate(zip(*CTC_LENGTHS, strict=True)):
        paths = product(range(x.shape[2]), repeat=steps)
        target = targets[row, :length].tolist()
        spelling = [path for path in paths if [label for label, _ in groupby(path) if label] == target]
        losses.append(-np.log(chances[range(steps), row, spelling].prod(1).sum()))
    return np.array(losses)


def ctc_op(overload: str, *lengths: Any) -> Op:
    """The kernel's gradient is right only after that of `log_softmax`."""
    return aten_op(
        f"_ctc_loss.{overload}",
        ctc,
        sample("two_rows", tensor(4, 2, 3), at([[2, 2], [1, 2]]), *lengths),
        lambda t, x, targets, *lengths: t._ctc_loss(x.log_softmax(2), targets, *lengths or CTC_LENGTHS)[0],
        grad="_ctc_loss_backward",
        domain=None,
    )


def batch_norm_op(name: str, outputs: int, grad: str | None = None, **attrs: Any) -> Op:
    """The outputs after the first are the running mean and variance."""

    def call(t: Any, x: Any, mean: Any, variance: Any, scale: Any, bias: Any, **attrs: Any) -> Any:
        kernel = getattr(t.ops.aten, name.partition(".")[0])
        running = (mean, variance)[: outputs - 1]
        return kernel(x, scale, bias, *running, *attrs.values(), 1 - MOMENTUM, EPSILON)[0], *running

    def reference(*inputs: Array, **_: Any) -> Any:
        x, mean, variance, scale, bias = inputs
        return (batch_norm(x, mean, variance, scale, bias, True), *running_statistics(*inputs, ddof=1))[:outputs]

    def samples(dtype: DType) -> list[Sample]:
        return [sample("training", *batch_inputs(dtype, 2, 3, 2, 3), **attrs)]

    def dtypes(dtype: DType, **_: Any) -> list[DType]:
        return [dtype, *[state_dtype(dtype)] * (outputs - 1)]

    return aten_op(name, reference, samples, call, grad=grad, grad_outputs=1, out=dtypes, traits=UPDATES_STATISTICS)


def update_statistics(t: Any, x: Any, mean: Any, variance: Any) -> Any:
    batch = t.batch_norm_update_stats(x, mean, variance, 1 - MOMENTUM)
    return batch[0].to(x.dtype), batch[1].to(x.dtype), mean, variance


def weight_norm(v: Array, g: Array, axis: int) -> Array:
    return np.asarray(v * g / np.linalg.norm(v, axis=1 - axis, keepdims=True))


def glu_tangent(x: Array, tangent: Array) -> Array:
    (value, gate), (value_tangent, gate_tangent) = np.split(x, 2, 1), np.split(tangent, 2, 1)
    opened = 1 / (1 + np.exp(-gate))
    return np.asarray(opened * (value_tangent + value * (1 - opened) * gate_tangent))


def split_heads(qkv: Array, bias: Array, heads: int) -> tuple[Array, ...]:
    query, key, value = (qkv + bias).reshape(*qkv.shape[:2], 3, heads, -1).transpose(2, 0, 3, 1, 4)
    return query / math.sqrt(query.shape[-1]), key, value


def fake_quantise(x: Array, scale: Any, zero: Any, low: int, high: int) -> Array:
    return np.asarray(((np.rint(x / scale) + zero).clip(low, high) - zero) * scale)


CTC_LENGTHS = [4, 3], [2, 1]
SCORES = tensor(values=np.array([[3, -9, 14, 6], [-5, 10, 1, 20], [7, 2, -12, 0]]) / 8)
"""No two scores of a row are a margin apart, where the losses have kinks."""
CLASS_WEIGHTS = tensor(4, low=0.5, grad=False)
HIDDEN = tensor(3, 8, values=np.resize([0, 1, 0, 0, 1], (3, 8)), dtype=DType.BOOL)
CHANNEL_STEPS = tensor(values=[0.25, 0.5, 0.125], dtype=DType.FP32), at([0, 2, -4], DType.INT32)

OPS = [
    loss(
        "soft_margin_loss",
        lambda x, sign, reduction: reduced(np.log1p(np.exp(-x * sign)), reduction),
        tensor(3, 4),
        tensor(3, 4, values=np.resize([1, -1, -1], 12), grad=False),
    ),
    loss(
        "multi_margin_loss",
        multi_margin,
        SCORES,
        at([2, 0, 3]),
        CLASS_WEIGHTS,
        call=lambda t, x, label, weight, reduction: t.ops.aten.multi_margin_loss(x, label, 2, 1.5, weight, reduction),
    ),
    loss(
        "multilabel_margin_loss_forward",
        multilabel_margin,
        SCORES,
        at([[3, 0, -1, 1], [1, -1, 0, 0], [2, 3, 1, -1]]),
        call=lambda t, x, labels, reduction: t.ops.aten.multilabel_margin_loss_forward(x, labels, reduction)[0],
    ),
    loss(
        "nll_loss2d_forward",
        image_likelihood,
        tensor(2, 4, 1, 3, low=-4, high=-0.25),
        at([[[3, 1, 0]], [[2, 2, 3]]]),
        CLASS_WEIGHTS,
        call=lambda t, x, label, weight, reduction: t.ops.aten.nll_loss2d_forward(x, label, weight, reduction, 1)[0],
    ),
    aten_op(
        "binary_cross_entropy_with_logits",
        lambda x, target, weight, positive: (
            weight * (positive * target * np.logaddexp(0, -x) + (1 - target) * np.logaddexp(0, x))
        ),
        sample("weighted", tensor(3, 4), tensor(3, 4, low=0, high=1), CLASS_WEIGHTS, CLASS_WEIGHTS),
        lambda t, *inputs: t.binary_cross_entropy_with_logits(*inputs, REDUCTIONS["none"]),
        domain=FINITE,
    ),
    ctc_op("default"),
    ctc_op("Tensor", *map(at, CTC_LENGTHS)),
    batch_norm_op("_native_batch_norm_legit.default", 3, training=True),
    batch_norm_op("_native_batch_norm_legit.no_stats", 1, training=True),
    batch_norm_op("_batch_norm_with_update", 3, "batch_norm_backward"),
    aten_op(
        "batch_norm_update_stats",
        lambda x, *running: (x.mean((0, 2, 3)), x.var((0, 2, 3)), *running_statistics(x, *running, ddof=1)),
        sample("images", tensor(2, 3, 2, 3), tensor(3), tensor(3, low=0.25)),
        update_statistics,
        traits=UPDATES_STATISTICS,
    ),
    aten_op(
        "_fused_rms_norm",
        rms_norm,
        RMS_SAMPLES,
        lambda t, x, scale: t.ops.aten._fused_rms_norm(x, x.shape[-1:], scale, EPSILON)[0],
        grad="_fused_rms_norm_backward",
        domain=Domain(shapes="sizes"),
    ),
    aten_op(
        "_weight_norm_interface",
        weight_norm,
        [sample("rows", tensor(3, 5), tensor(3, 1), axis=0), sample("columns", tensor(3, 5), tensor(1, 5), axis=1)],
        lambda t, v, g, axis: t._weight_norm_interface(v, g, axis)[0],
        grad="_weight_norm_interface_backward",
        domain=FINITE,
    ),
    aten_op(
        "_masked_softmax",
        lambda x, hidden: softmax(np.where(hidden, -np.inf, x), 1),
        sample("matrix", tensor(3, 8), HIDDEN),
        lambda t, x, hidden: t._masked_softmax(x, hidden, 1, 2),
        grad="_masked_softmax_backward",
        domain=FINITE,
    ),
    aten_op(
        "glu_jvp",
        glu_tangent,
        sample("matrix", tensor(3, 8), tensor(3, 8)),
        lambda t, x, tangent: t.ops.aten.glu_jvp(t.nn.functional.glu(x, 1), x, tangent, 1),
        domain=FINITE,
    ),
    aten_op("_transform_bias_rescale_qkv", split_heads, sample("heads", tensor(2, 3, 48), tensor(48), heads=2)),
    aten_op(
        "fake_quantize_per_tensor_affine_cachemask",
        fake_quantise,
        sample("matrix", tensor(3, 8), scale=0.25, zero=2, low=-4, high=7),
        lambda t, x, **attrs: t.ops.aten.fake_quantize_per_tensor_affine_cachemask(x, *attrs.values())[0],
        domain=FINITE,
    ),
    aten_op(
        "fake_quantize_per_channel_affine_cachemask",
        fake_quantise,
        sample("columns", tensor(8, 3), *CHANNEL_STEPS, low=-8, high=7),
        lambda t, *inputs, low, high: t.ops.aten.fake_quantize_per_channel_affine_cachemask(*inputs, 1, low, high)[0],
        domain=FINITE,
    ),
]
