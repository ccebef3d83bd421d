"""Other values for the options of norms, losses, pooling, embeddings and attention."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Op, tensor
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.losses import SHAPE, TARGET, binary_cross_entropy, huber, probability
from opgate.catalog.ops.normalisation import softmax
from opgate.catalog.ops.pooling import pool
from opgate.catalog.ops.torch_layers import REDUCTIONS, SCORES, reduced
from opgate.catalog.varied import by_schema, settings, varied

IMAGES = (2, 2, 2, 8)
USUAL_EPS = settings(tensor(*IMAGES, low=-0.02, high=0.02), small_eps={"eps": 2.0**-17})
"""The variance is so small that `eps` counts."""
ANY_EPS = USUAL_EPS + settings(tensor(*IMAGES), large_eps={"eps": 4.0})
"""Paddle refuses the large one."""
PREDICTIONS = tensor(*SHAPE, values=np.arange(24) * 0.5 - 5.875)
LABELS = at([2, 0, 3])


def normalised(x: Array, eps: float, axes: tuple[int, ...], groups: int = 0) -> Array:
    rows = x.reshape(len(x), groups, -1) if groups else x
    return np.reshape((rows - rows.mean(axes, keepdims=True)) / np.sqrt(rows.var(axes, keepdims=True) + eps), x.shape)


def norm(name: str, reference: Callable[..., Any], torch: Callable[..., Any], paddle: Callable[..., Any]) -> list[Op]:
    """A norm without weights."""
    return [
        by_schema(f"native_{name}", reference, ANY_EPS, torch, entry=name, grad=f"native_{name}_backward"),
        varied(name, reference, [given.forward_only() for given in USUAL_EPS], paddle=paddle),
    ]


def torch_momentum(t: Any, x: Any, mean: Any, variance: Any, momentum: float) -> Any:
    running = mean.clone(), variance.clone()
    t.native_batch_norm(x, None, None, *running, True, momentum, 1e-5)
    return running


def moved_statistics(x: Array, mean: Array, variance: Array, momentum: float) -> tuple[Array, Array]:
    batch = x.mean((0, 2, 3)), x.var((0, 2, 3), ddof=1)
    return mean + momentum * (batch[0] - mean), variance + momentum * (batch[1] - variance)


def reductions(**attrs: Any) -> dict[str, dict[str, Any]]:
    return {f"reduction_{how}": {"reduction": number, **attrs} for how, number in REDUCTIONS.items()}


def loss(kernel: str, losses: Callable[..., Any], *inputs: Any, entry: str = "", **attrs: Any) -> Op:
    def reference(*values: Array, reduction: int, **given: Any) -> Array:
        return reduced(losses(*values, **given), reduction)

    grad = None if kernel.endswith("with_logits") else f"{kernel}_backward"
    return by_schema(kernel, reference, settings(*inputs, **reductions(**attrs)), entry=entry, grad=grad)


def likelihood(x: Array, label: Array, reduction: str, ignore_index: int) -> Array:
    kept = label != ignore_index
    losses = -np.take_along_axis(x, label[:, None], 1)[:, 0] * kept
    return np.asarray({"none": losses, "sum": losses.sum(), "mean": losses.sum() / kept.sum()}[reduction])


def unweighted_likelihood(entry: str, kernel: str, *inputs: Any, **options: Any) -> Op:
    samples = settings(*inputs, **{f"ignored_{how}": {"reduction": how, "ignore_index": 0} for how in REDUCTIONS})
    aten = Aten(f"{kernel}_forward", "nn.functional.nll_loss", f"{kernel}_backward")
    return varied(entry, likelihood, samples, torch=aten, grad=True, **options)


def margins(x: Array, label: Array, reduction: int, margin: float) -> Array:
    shortfall = np.maximum(margin - np.take_along_axis(x, label[:, None], 1) + x, 0)
    return reduced((shortfall.sum(1) - margin) / x.shape[1], reduction)


def divergence(x: Array, target: Array, reduction: str, log_target: bool) -> Array:
    chance = np.exp(target) if log_target else target
    losses = chance * (np.log(chance) - x)
    return np.asarray(losses.sum() / {"sum": 1, "mean": x.size, "batchmean": len(x)}[reduction])


def average(x: Array, count_include_pad: bool = True, divisor_override: int | None = None) -> Array:
    """Of windows of 2, a step of 2 apart, with a padding of 1."""
    rank = x.ndim - 2
    window = {"kernel": [2] * rank, "stride": [2] * rank, "padding": [1] * rank, "ceil": False, "adaptive": False}
    means = pool(x, "avg", not count_include_pad, False, **window)
    return np.asarray(means * 2**rank / (divisor_override or 2**rank))


def dilated_maximum(x: Array, dilation: list[int]) -> Array:
    """Of windows of 2, a step of 1 apart."""
    for axis, gap in enumerate(dilation, 2):
        size = x.shape[axis]
        x = np.maximum(x.take(range(size - gap), axis), x.take(range(gap, size), axis))
    return x


def pools(rank: int) -> list[Op]:
    shape, entry = (1, 2, 3, 4, 5)[: rank + 2], f"pool{rank}d"
    twos, ones = [2] * rank, [1] * rank
    image = tensor(*shape, distinct=True)

    def torch_average(t: Any, x: Any, **attrs: Any) -> Any:
        return getattr(t.ops.aten, f"avg_{entry}")(x, twos, twos, ones, **attrs)

    def torch_dilated(t: Any, x: Any, dilation: list[int]) -> Any:
        return getattr(t.ops.aten, f"max_{entry}_with_indices")(x, twos, ones, [0] * rank, dilation)[0]

    def paddle_pool(p: Any, x: Any, kind: str, whole: bool = False, algorithm: str = "EXPLICIT") -> Any:
        layout = "NCHW" if rank == 2 else "NCDHW"
        return getattr(p._C_ops, entry)(x, twos, twos, ones, False, False, layout, kind, whole, False, algorithm)

    def padded_by_name(x: Array, kind: str, whole: bool = False, algorithm: str = "EXPLICIT") -> Array:
        kernel = x.shape[2:] if whole else twos
        padding = ones if algorithm == "EXPLICIT" and not whole else [0] * rank
        window = {"kernel": kernel, "stride": twos, "padding": padding, "ceil": algorithm == "SAME", "adaptive": False}
        return pool(x, kind, False, False, **window)

    averages = settings(image, divisor={"divisor_override": 3}, padding_counted={"count_include_pad": True})
    named = settings(
        image,
        padding_counted={"kind": "avg"},
        global_mean={"kind": "avg", "whole": True},
        same_padding={"kind": "max", "algorithm": "SAME"},
        valid_padding={"kind": "max", "algorithm": "VALID"},
    )
    dilated = settings(image, dilation={"dilation": [2, 3, 1][:rank]})
    maximum = f"max_{entry}_with_indices"
    return [
        by_schema(f"avg_{entry}", average, averages, torch_average, entry=entry, grad=f"avg_{entry}_backward"),
        by_schema(maximum, dilated_maximum, dilated, torch_dilated, entry=entry, grad=f"{maximum}_backward"),
        varied(entry, padded_by_name, named, paddle=paddle_pool, grad=True),
    ]


def table_gradient(rows: Array, ids: Array, num_weights: int, padding_idx: int, scale_grad_by_freq: bool) -> Array:
    uses = (np.arange(num_weights)[:, None] == ids) & (ids != padding_idx)
    return np.asarray(uses @ rows / (uses.sum(1, keepdims=True).clip(1) if scale_grad_by_freq else 1))


def attention(q: Array, k: Array, v: Array, mask: Array | float = 0, *, scale: float) -> Array:
    return np.asarray(softmax(q @ k.swapaxes(2, 3) * scale + mask, -1) @ v)


def torch_attention(t: Any, q: Any, k: Any, v: Any, mask: Any = None, *, scale: float) -> Any:
    return t.ops.aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, attn_mask=mask, scale=scale)[0]


HEADS = [tensor(1, 1, 3, 64)] * 3

OPS = [
    *norm(
        "layer_norm",
        partial(normalised, axes=(3,)),
        lambda t, x, eps: t.native_layer_norm(x, x.shape[-1:], None, None, eps)[0],
        lambda p, x, eps: p.nn.functional.layer_norm(x, x.shape[-1:], epsilon=eps),
    ),
    *norm(
        "group_norm",
        partial(normalised, axes=(2,), groups=1),
        lambda t, x, eps: t.group_norm(x, 1, eps=eps),
        lambda p, x, eps: p.nn.functional.group_norm(x, 1, epsilon=eps),
    ),
    by_schema(
        "native_batch_norm",
        partial(normalised, axes=(0, 2, 3)),
        ANY_EPS,
        lambda t, x, eps: t.native_batch_norm(x, None, None, None, None, True, 0.1, eps)[0],
        entry="batch_norm",
        grad="native_batch_norm_backward",
    ),
    by_schema(
        "native_batch_norm",
        moved_statistics,
        settings(tensor(*IMAGES), tensor(2), tensor(2, low=0.25), large_momentum={"momentum": 0.875}),
        torch_momentum,
        entry="batch_norm",
    ),
    varied(
        "instance_norm",
        partial(normalised, axes=(2, 3)),
        USUAL_EPS,
        paddle="nn.functional.instance_norm",
    ),
    loss("mse_loss", lambda x, target: (x - target) ** 2, PREDICTIONS, TARGET),
    loss("huber_loss", huber, PREDICTIONS, TARGET, delta=4.0),
    loss("smooth_l1_loss", lambda x, target, beta: huber(x, target, beta) / beta, PREDICTIONS, TARGET, beta=4.0),
    loss(
        "binary_cross_entropy",
        lambda x, target, weight: weight * binary_cross_entropy(x, target),
        probability(),
        TARGET,
        tensor(8, low=0.5, grad=False),
        entry="bce_loss",
    ),
    loss("binary_cross_entropy_with_logits", lambda x, target: np.logaddexp(0, x) - x * target, PREDICTIONS, TARGET),
    unweighted_likelihood("nll_loss", "nll_loss", SCORES, LABELS, paddle="nn.functional.nll_loss"),
    unweighted_likelihood("nll_loss2d_forward", "nll_loss2d", tensor(2, 4, 1, 2, high=-1), at([[[3, 0]], [[2, 1]]])),
    by_schema(
        "multi_margin_loss",
        margins,
        settings(SCORES, LABELS, **reductions(margin=1.125)),
        grad="multi_margin_loss_backward",
    ),
    varied(
        "kldiv_loss",
        divergence,
        settings(
            tensor(*SHAPE, low=-6, high=-3),
            probability(grad=False),
            logarithms={"reduction": "sum", "log_target": True},
            batch_mean={"reduction": "batchmean", "log_target": False},
        ),
        paddle=lambda p, x, target, reduction, log_target: p._C_ops.kldiv_loss(x, target, reduction, log_target),
        grad=True,
    ),
    varied(
        "sigmoid_cross_entropy_with_logits",
        lambda x, target, ignored: (np.logaddexp(0, x) - x * target) * (target != ignored) / (target != ignored).sum(),
        settings(PREDICTIONS, tensor(*SHAPE, values=np.resize([0, 1, 2], SHAPE), grad=False), ignored={"ignored": 2}),
        paddle=lambda p, x, y, ignored: p._C_ops.sigmoid_cross_entropy_with_logits(x, y, None, True, ignored),
        grad=True,
    ),
    *pools(2),
    *pools(3),
    by_schema(
        "embedding_dense_backward",
        table_gradient,
        settings(
            tensor(6, 3, low=0.5),
            at([3, 1, 3, 0, 3, 1]),
            padding={"num_weights": 5, "padding_idx": 1, "scale_grad_by_freq": False},
            frequencies={"num_weights": 4, "padding_idx": -1, "scale_grad_by_freq": True},
        ),
    ),
    by_schema(
        "_scaled_dot_product_flash_attention_for_cpu",
        attention,
        settings(*HEADS, scale={"scale": 0.03125}) + settings(*HEADS, tensor(3, 3, grad=False), mask={"scale": 0.125}),
        torch_attention,
        entry="flash_attn",
        grad="_scaled_dot_product_flash_attention_for_cpu_backward",
        slack=3,  # as in the main entry
    ),
]
