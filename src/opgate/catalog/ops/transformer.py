"""The whole layers that torch runs as one kernel for inference."""

from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Op, sample, tensor
from opgate.catalog.ops.normalisation import EPSILON, softmax

FEATURES, HEADS, HIDDEN = 16, 2, 8


def multi_head(q: Array, k: Array, v: Array, *parameters: Array) -> tuple[Array, Array]:
    """Return the output, and the mean of the heads' weights."""
    weight, bias, out_weight, out_bias = parameters
    projected = (x @ w.T + b for x, w, b in zip((q, k, v), np.split(weight, 3), np.split(bias, 3), strict=True))
    queries, keys, values = (x.reshape(*x.shape[:2], HEADS, -1).swapaxes(1, 2) for x in projected)
    weights = softmax(queries @ keys.swapaxes(2, 3) / np.sqrt(FEATURES // HEADS), -1)
    return (weights @ values).swapaxes(1, 2).reshape(q.shape) @ out_weight.T + out_bias, weights.mean(1)


def encoder_layer(x: Array, *parameters: Array, norm_first: bool) -> Array:
    w1, b1, w2, b2 = parameters[8:]

    def attend(x: Array) -> Array:
        return multi_head(x, x, x, *parameters[:4])[0]

    def feed_forward(x: Array) -> Array:
        return np.asarray(np.maximum(x @ w1.T + b1, 0) @ w2.T + b2)

    for block, norm in ((attend, parameters[4:6]), (feed_forward, parameters[6:8])):
        x = x + block(normalised(x, *norm)) if norm_first else normalised(x + block(x), *norm)
    return x


def normalised(x: Array, scale: Array, bias: Array) -> Array:
    return np.asarray((x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPSILON) * scale + bias)


def torch_encoder_layer(t: Any, x: Any, *parameters: Any, norm_first: bool) -> Any:
    settings = False, norm_first, EPSILON  # no GELU, which a card approximates
    return t._transformer_encoder_layer_fwd(x, FEATURES, HEADS, *parameters[:4], *settings, *parameters[4:])


def linear(outputs: int, inputs: int) -> list[Any]:
    return [tensor(outputs, inputs, low=-0.25, high=0.25), tensor(outputs, low=-0.5, high=0.5)]


X = tensor(2, 3, FEATURES)
ATTENTION = [*linear(3 * FEATURES, FEATURES), *linear(FEATURES, FEATURES)]
LAYER = [*ATTENTION, *[tensor(FEATURES)] * 4, *linear(HIDDEN, FEATURES), *linear(FEATURES, HIDDEN)]
SLACK = 2
"""Each step of a layer is rounded."""

OPS = [
    Op(
        "_native_multi_head_attention",
        multi_head,
        [sample("three_inputs", X, X, X, *ATTENTION)],
        torch=Aten(
            "_native_multi_head_attention",
            lambda t, *inputs: t._native_multi_head_attention(*inputs[:3], FEATURES, HEADS, *inputs[3:]),
        ),
        slack=SLACK,
        domain=None,
    ),
    Op(
        "_transformer_encoder_layer_fwd",
        encoder_layer,
        [sample("norm_last", X, *LAYER, norm_first=False), sample("norm_first", X, *LAYER, norm_first=True)],
        torch=Aten("_transformer_encoder_layer_fwd", torch_encoder_layer),
        slack=SLACK,
        domain=None,
    ),
]
