"""Softmax, its loss, and the normalisation layers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Case, Domain, DType, Input, Op, Sample, Traits, old_op, sample, tensor
from opgate.catalog.llm import norms
from opgate.catalog.ops.optimizer import state_dtype
from opgate.catalog.ranges import ANY_SIZES, one_axis
from opgate.catalog.samples import OFF_WIDTH, shapes, sizes

EPSILON, MOMENTUM = 2.0**-10, 0.75
"""Far from the defaults, so that a kernel that ignores them is caught. Paddle takes no epsilon above 0.001."""


def log_softmax(x: Array, axis: int) -> Array:
    rows = np.atleast_1d(x)
    shifted = rows - rows.max(axis, keepdims=True, initial=-np.inf)
    return np.reshape(shifted - np.log(np.exp(shifted).sum(axis, keepdims=True)), x.shape)


def softmax(x: Array, axis: int) -> Array:
    return np.asarray(np.exp(log_softmax(x, axis)))


SOFTMAX_SAMPLES = [
    *shapes(sample("matrix", tensor(3, 16), axis=-1), sample("middle_axis", tensor(2, 4, 3), axis=1)),
    sample("first_axis", tensor(4, 3), axis=-2).edge(),
    sample("empty_batch", tensor(0, 3), axis=-1).edge(),
    sample("exp_overflows", tensor(2, 5, low=98, high=102), axis=-1).edge(),
    sample("far_apart", tensor(values=[[0, -100, 1]]), axis=-1).edge().forward_only(),
    sample("masked", tensor(values=[[0.5, -np.inf, 1]]), axis=-1).edge().forward_only(),
    sample("nan", tensor(values=[[0.5, np.nan, 1], [0.5, 2, 1]]), axis=-1).edge().forward_only(),
]


def cross_entropy(x: Array, label: Array, axis: int = -1, ignore: int = -100) -> tuple[Array, Array]:
    logs = log_softmax(x, axis)
    if label.dtype.kind == "f":
        return -(label * logs).sum(axis, keepdims=True), np.exp(logs)
    kept = label != ignore
    return -np.take_along_axis(logs, label * kept, axis) * kept, np.exp(logs)


def paddle_cross_entropy(p: Any, x: Any, label: Any, axis: int = -1, ignore: int = -100) -> Any:
    is_soft = label.shape[axis] > 1
    outputs = p._C_ops.cross_entropy_with_softmax(x, label, is_soft, True, True, ignore, axis)
    return outputs[1], outputs[0]


def has_labels_as_bound(case: Case) -> bool:
    """The binding tells hard labels from soft ones by their last size."""
    x, label = case.values
    return bool(label.shape[-1] == 1 < x.shape[-1]) if label.dtype.kind == "i" else bool(x.shape == label.shape)


labels = partial(tensor, low=0, high=3, dtype=DType.INT64)
CROSS_ENTROPY_SAMPLES = [
    sample("hard", tensor(5, 8), labels(5, 1, high=7)),
    sample("soft", tensor(2, 4), tensor(values=np.array([[1, 4, 2, 1], [0, 2, 6, 0]]) / 8, grad=False)),
    sample("ignored", tensor(3, 4), labels(values=[[1], [-100], [3]])),
    sample("ignored_class", tensor(3, 4), labels(values=[[1], [2], [3]]), ignore=2).edge(),
    sample("middle_axis", tensor(2, 4, 3), labels(2, 1, 3), axis=1).edge(),
    sample("int32_labels", tensor(3, 4), labels(3, 1, dtype=DType.INT32)).edge(),
    sample("off_width", tensor(1, OFF_WIDTH), labels(values=[[OFF_WIDTH - 1]])).edge(),
    sample("far_apart", tensor(values=[[0, -100, 1]]), labels(values=[[1]])).edge().forward_only(),
    sample("empty_batch", tensor(0, 4), labels(0, 1)).edge(),
]


def rms_norm(x: Array, scale: Array | float = 1, axes: int = 1) -> Array:
    rows = x.reshape(*x.shape[:-axes], np.prod(x.shape[-axes:]))
    return np.asarray(norms.normalised(rows, np.ones(()), EPSILON).reshape(x.shape) * scale)


def paddle_rms_norm(p: Any, x: Any, scale: Any) -> Any:
    if hasattr(p.nn.functional, "rms_norm"):
        return p.nn.functional.rms_norm(x, x.shape[-1:], scale, EPSILON)[0]
    # Before Paddle 3.3, this function had the kernel of that name.
    return p.incubate.nn.functional.fused_rms_norm(x, scale, None, EPSILON, x.ndim - 1)[0]


RMS_SAMPLES = [
    sample("matrix", tensor(3, 32), tensor(32)),
    sample("3d", tensor(2, 3, 8), tensor(8)),
    sample("off_width", tensor(1, OFF_WIDTH), tensor(OFF_WIDTH)).edge(),
    sample("near_epsilon", tensor(2, 8, low=-0.05, high=0.05), tensor(8)).edge(),
    *(replace(edge, attrs={}) for edge in norms.SAMPLES if edge.is_edge),
]


def layer_norm(x: Array, scale: Array | float = 1, bias: Array | float = 0, axes: int = 1) -> Array:
    out = rms_norm(x - x.mean(tuple(range(-axes, 0)), keepdims=True), scale, axes)
    return np.asarray(out + bias)


def paddle_layer_norm(p: Any, x: Any, *affine: Any, axes: int = 1) -> Any:
    flat = [each.flatten() if axes > 1 else each for each in affine]
    return p.nn.functional.layer_norm(x, x.shape[-axes:], *flat, epsilon=EPSILON)


def torch_layer_norm(t: Any, x: Any, scale: Any = None, bias: Any = None, axes: int = 1) -> Any:
    return t.native_layer_norm(x, x.shape[-axes:], scale, bias, EPSILON)[0]


def layer_norm_samples(dtype: DType) -> list[Sample]:
    weight = partial(tensor, dtype=state_dtype(dtype))

    def affine(name: str, *shape: int) -> Sample:
        return sample(name, tensor(*shape), weight(shape[-1]), weight(shape[-1]))

    edges = [
        affine("vector", 8),
        affine("off_width", 1, OFF_WIDTH),
        affine("empty_batch", 0, 4),
        affine("one_column", 3, 1).forward_only(),  # its true gradient is zero, which only exact arithmetic gives
        sample("plain", tensor(3, 8)),
        sample("near_epsilon", tensor(2, 8, low=-0.05, high=0.05)),
        sample("scale_only", tensor(3, 8), weight(8)),
        sample("two_axes", tensor(2, 3, 4), weight(3, 4), weight(3, 4), axes=2),
    ]
    if dtype is not state_dtype(dtype):
        edges.append(sample("narrow_weights", tensor(3, 8), tensor(8), tensor(8)))
    first = affine("matrix", 3, 16)
    return [first, affine("3d", 2, 3, 8), *(each.edge() for each in edges), first.strided()]


def batch_norm(
    x: Array,
    mean: Array,
    variance: Array,
    scale: Array | float = 1,
    bias: Array | float = 0,
    training: bool = False,
    layout: str = "NCHW",
) -> Array:
    channel = 1 if layout == "NCHW" else -1
    x = np.moveaxis(x, channel, -1)
    if training:
        mean, variance = x.mean(others := tuple(range(x.ndim - 1))), x.var(others)
    return np.asarray(np.moveaxis((x - mean) / np.sqrt(variance + EPSILON) * scale + bias, -1, channel))


def paddle_batch_norm(p: Any, x: Any, *inputs: Any, training: bool = False, layout: str = "NCHW") -> Any:
    mean, variance, scale, bias = [*inputs, None, None][:4]
    return p.nn.functional.batch_norm(x, mean, variance, scale, bias, training, MOMENTUM, EPSILON, layout)


def torch_batch_norm(t: Any, x: Any, *inputs: Any, training: bool = False, layout: str = "NCHW") -> Any:
    mean, variance, scale, bias = [*inputs, None, None][:4]
    channel = 1 if layout == "NCHW" else -1
    out = t.native_batch_norm(x.movedim(channel, 1), scale, bias, mean, variance, training, 1 - MOMENTUM, EPSILON)
    return out[0].movedim(1, channel)


def batch_inputs(dtype: DType, *shape: int, channel: int = 1) -> tuple[Input, ...]:
    """The input, the running mean and variance, the scale and the bias."""
    each = partial(tensor, shape[channel], dtype=state_dtype(dtype))
    return tensor(*shape), each(grad=False), each(low=0.25, grad=False), each(), each()


def batch_norm_samples(dtype: DType) -> list[Sample]:
    inputs = partial(batch_inputs, dtype)
    first = sample("training", *inputs(2, 3, 2, 3), training=True)
    edges = [
        sample("channels_last", *inputs(2, 2, 2, 3, channel=-1), training=True, layout="NHWC"),
        sample("2d", *inputs(6, 3), training=True),
        sample("3d", *inputs(2, 3, 4), training=True),
        sample("5d", *inputs(2, 2, 2, 1, 3), training=True),
        sample("one_channel", *inputs(2, 1, 2, 3), training=True),
        sample("off_width", *inputs(3, OFF_WIDTH, 1, 2), training=True).forward_only(),
        sample("plain", *inputs(2, 3, 2, 2)[:3], training=True),
        sample("frozen_gradient", *inputs(2, 3, 2, 2)),
        sample("empty_batch", *inputs(0, 3, 2, 2)).forward_only(),
    ]
    frozen = sample("frozen", *inputs(2, 3, 2, 3)).forward_only()
    return [first, frozen, *(each.edge() for each in edges), first.strided()]


def has_batch_statistics(case: Case) -> bool:
    """The frameworks refuse to train on one value for each channel."""
    x, mean = case.values[:2]
    return bool(x.size > mean.size)


UPDATES_STATISTICS = Traits(writes=[1, 2])


def running_statistics(x: Array, mean: Array, variance: Array, *affine: Array, ddof: int) -> tuple[Array, Array]:
    """Paddle averages the batch's own variance, and torch its unbiased estimate."""
    batch = x.mean((0, 2, 3)), x.var((0, 2, 3), ddof=ddof)
    return MOMENTUM * mean + (1 - MOMENTUM) * batch[0], MOMENTUM * variance + (1 - MOMENTUM) * batch[1]


def updated_by(call: Callable[..., Any]) -> Callable[..., Any]:
    """Bind what a training step leaves in the running mean and variance."""

    def bind(module: Any, x: Any, mean: Any, variance: Any, *affine: Any) -> Any:
        call(module, x, mean, variance, *affine, training=True)
        return mean.clone(), variance.clone()

    return bind


def paddle_returned_statistics(p: Any, *inputs: Any) -> Any:
    """The running mean and variance as the kernel's own outputs, which the public function drops."""
    outputs = p._C_ops.batch_norm(*inputs, False, MOMENTUM, EPSILON, "NCHW", False, False)
    return outputs[1], outputs[2]


def statistics_op(ddof: int, name: str, **options: Any) -> Op:
    return Op(
        "batch_norm",
        partial(running_statistics, ddof=ddof),
        lambda dtype: [sample(name, *batch_inputs(dtype, 2, 3, 2, 3))],
        out=state_dtype,
        traits=UPDATES_STATISTICS,
        **options,
    )


def old_batch_norm_infer(add: Any, x: Any, mean: Any, variance: Any, scale: Any, bias: Any, layout: str) -> Any:
    """Appended by hand, because its statistics must be outputs as well as inputs."""
    y, spare = add("assign", X=x), [add("assign", X=each) for each in (mean, variance)]
    x.block.append_op(
        type="batch_norm",
        inputs={"X": x, "Mean": mean, "Variance": variance, "Scale": scale, "Bias": bias},
        outputs={"Y": y, "MeanOut": mean, "VarianceOut": variance, "SavedMean": spare[0], "SavedVariance": spare[1]},
        attrs={"is_test": True, "epsilon": EPSILON, "data_layout": layout},
    )
    return y


def batch_norm_infer_samples(dtype: DType) -> list[Sample]:
    inputs = partial(batch_inputs, dtype)
    return [
        sample("4d", *inputs(2, 3, 2, 3), layout="NCHW"),
        sample("channels_last", *inputs(2, 2, 4, 3, channel=-1), layout="NHWC").edge(),
        sample("2d", *inputs(4, 3), layout="NCHW").edge(),
        sample("off_width", *inputs(1, OFF_WIDTH, 1, 2), layout="NCHW").edge(),
    ]


def lrn(x: Array, n: int, k: float, alpha: float, beta: float, data_format: str = "NCHW") -> Array:
    """Each channel is damped by the squares of the `n` channels around it."""
    channel = 1 if data_format == "NCHW" else -1
    places = np.arange(x.shape[channel])
    window = np.abs(places[:, None] - places) <= n // 2
    squares = np.moveaxis(np.moveaxis(x * x, channel, -1) @ window, -1, channel)
    return np.asarray(x / (k + alpha * squares) ** beta)


def lrn_sample(name: str, *shape: int, **attrs: Any) -> Sample:
    return sample(name, tensor(*shape), **{"n": 5, "k": 2.0, "alpha": 0.25, "beta": 0.75, **attrs})


LRN_SAMPLES = [
    lrn_sample("window5", 2, 7, 2, 2),
    lrn_sample("window3", 1, 4, 2, 3, n=3, k=1.5, beta=0.5),
    lrn_sample("whole_vector", 1, 16, 2, 2).edge(),
    lrn_sample("channels_last", 1, 2, 3, 6, data_format="NHWC").edge(),
    *sizes(lambda batch, channels: lrn_sample("", batch, channels, 2, 2), 2, 3),
]

OPS = [
    Op(
        "softmax",
        softmax,
        SOFTMAX_SAMPLES,
        paddle="nn.functional.softmax",
        torch=Aten("_softmax", lambda t, x, axis: t.softmax(x, axis), grad="_softmax_backward_data"),
        grad=True,
        domain=Domain(shapes="any", attrs={"axis": one_axis}),
    ),
    Op(
        "log_softmax",
        log_softmax,
        SOFTMAX_SAMPLES,
        paddle="nn.functional.log_softmax",
        torch=Aten("_log_softmax", lambda t, x, axis: t.log_softmax(x, axis), grad="_log_softmax_backward_data"),
        grad=True,
        domain=Domain(shapes="any", attrs={"axis": one_axis}),
    ),
    Op(
        "cross_entropy_with_softmax",
        cross_entropy,
        CROSS_ENTROPY_SAMPLES,
        paddle=paddle_cross_entropy,
        grad=True,
        grad_outputs=1,
        domain=Domain(shapes="sizes", where=has_labels_as_bound),
    ),
    Op(
        "rms_norm",
        rms_norm,
        RMS_SAMPLES,
        paddle=paddle_rms_norm,
        unfused=lambda p, x, scale: x * p.rsqrt(p.mean(x * x, -1, keepdim=True) + EPSILON) * scale,
        grad=True,
        domain=ANY_SIZES,
    ),
    Op(
        "layer_norm",
        layer_norm,
        layer_norm_samples,
        paddle=paddle_layer_norm,
        torch=Aten("native_layer_norm", torch_layer_norm, grad="native_layer_norm_backward"),
        grad=True,
        domain=ANY_SIZES,
    ),
    Op(
        "batch_norm",
        batch_norm,
        batch_norm_samples,
        paddle=paddle_batch_norm,
        torch=Aten("native_batch_norm", torch_batch_norm, grad="native_batch_norm_backward"),
        grad=True,
        skip_modes=["inference"],  # saving a model for inference freezes the statistics
        domain=Domain(shapes="sizes", where=has_batch_statistics),
        traits=UPDATES_STATISTICS,
    ),
    statistics_op(0, "statistics", paddle=updated_by(paddle_batch_norm), skip_modes=["inference"]),
    statistics_op(0, "returned_statistics", paddle=paddle_returned_statistics, skip_modes=["inference"]),
    statistics_op(1, "unbiased_statistics", torch=Aten("native_batch_norm", updated_by(torch_batch_norm))),
    Op("batch_norm_infer", batch_norm, batch_norm_infer_samples, old_ir=old_batch_norm_infer, domain=ANY_SIZES),
    Op(
        "lrn",
        lrn,
        LRN_SAMPLES,
        old_ir=old_op("lrn", "X", "Out _MidOut"),
        grad=True,
        domain=Domain(special=False, attrs={"n": (1, 3, 9), "beta": (0.0, 1.0), "alpha": (0.0, 2.0)}),
    ),
]
