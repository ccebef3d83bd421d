"""Attention and rotary positions. Tensors have the shape (batch, positions, heads, features)."""

from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, Domain, Input, Op, Sample, sample, tensor
from opgate.catalog.llm.attention import attend
from opgate.catalog.llm.rotation import rotated


def paddle_attention(p: Any, q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    # The public function picks among several kernels by the device.
    return p._C_ops.flash_attn(q, k, v, None, None, 0.0, causal, False, False, "")[0]


def unfused_attention(p: Any, q: Any, k: Any, v: Any, causal: bool = False) -> Any:
    swap, group = [0, 2, 1, 3], q.shape[2] // k.shape[2]
    keys, values = (p.repeat_interleave(each, group, 2).transpose(swap) for each in (k, v))
    scores = p.matmul(q.transpose(swap), keys, transpose_y=True) * q.shape[3] ** -0.5
    if causal:
        # Replaced and not added to, so that a NaN in a later key stays hidden.
        visible = p.tril(p.ones_like(scores)) > 0
        scores = p.where(visible, scores, p.full_like(scores, -np.inf))
    return p.matmul(p.nn.functional.softmax(scores), values).transpose(swap)


def torch_attention(t: Any, *inputs: Any, causal: bool = False) -> Any:
    heads_first = [each.transpose(1, 2) for each in inputs]
    return t.ops.aten._scaled_dot_product_flash_attention_for_cpu(*heads_first, 0.0, causal)[0].transpose(1, 2)


def attending(name: str, queries: tuple[int, ...], keys: tuple[int, ...], **attrs: Any) -> Sample:
    # Devices build these kernels for a few head sizes only, and all have 64.
    return sample(name, tensor(*queries, 64), tensor(*keys, 64), tensor(*keys, 64), **attrs)


ATTENTION_SAMPLES = [
    attending("full", (1, 3, 2), (1, 3, 2)),
    attending("causal", (2, 3, 1), (2, 3, 1), causal=True),
    attending("grouped", (1, 1, 4), (1, 2, 2)).edge(),
    attending("more_keys", (1, 2, 1), (1, 5, 1)).edge(),
    attending("beyond_a_tile", (1, 131, 1), (1, 131, 1), causal=True).edge().forward_only(),
]


def rotary(*inputs: Array, adjacent: bool) -> tuple[Array, ...]:
    """Turn each pair of features, which are adjacent or half a head apart. The sines and cosines come last."""
    *turned, sin, cos = inputs
    if any(x.shape[-1] != sin.shape[-1] for x in turned) or sin.shape != cos.shape or sin.shape[-1] % 2:
        raise ValueError("the features must come in pairs, each with a sine and a cosine")
    if adjacent:
        return tuple(rotated(x, cos[..., ::2], sin[..., ::2], "adjacent") for x in turned)
    return tuple(rotated(x, np.split(cos, 2, -1)[0], np.split(sin, 2, -1)[0], "halves") for x in turned)


def paddle_rotary(p: Any, *inputs: Any, adjacent: bool) -> Any:
    *turned, sin, cos = inputs
    # Paddle's "neox style" pairs adjacent features, unlike the model of that name.
    outputs = p.incubate.nn.functional.fused_rotary_position_embedding(
        *turned, sin=sin, cos=cos, use_neox_rotary_style=adjacent
    )
    return [outputs[n] for n in range(len(turned))]


def unfused_rotary(p: Any, *inputs: Any, adjacent: bool) -> Any:
    *turned, sin, cos = inputs

    def quarter_turn(x: Any) -> Any:
        pairs, axis = ([-1, 2], 4) if adjacent else ([2, -1], 3)
        parts = p.split(x.reshape([0, 0, 0, *pairs]), 2, axis)
        return p.concat([parts[1] * -1.0, parts[0]], axis).reshape(x.shape)

    return [x * cos + quarter_turn(x) * sin for x in turned]


def turning(name: str, *turned: Input, adjacent: bool) -> Sample:
    _, positions, _, features = turned[0].shape
    angles = np.outer(np.arange(1, positions + 1), 0.8 ** np.arange(features // 2))
    angles = angles.repeat(2, 1) if adjacent else np.tile(angles, 2)
    tables = (tensor(1, positions, 1, features, values=each(angles), grad=False) for each in (np.sin, np.cos))
    return sample(name, *turned, *tables, adjacent=adjacent)


ROTARY_SAMPLES = [
    turning("adjacent", *[tensor(2, 3, 2, 8)] * 2, adjacent=True),
    turning("halves", *[tensor(2, 3, 2, 8)] * 2, adjacent=False),
    turning("queries_only", tensor(1, 3, 2, 8), adjacent=True).edge(),
    turning("with_values", *[tensor(1, 2, 2, 8)] * 3, adjacent=False).edge(),
    turning("grouped", tensor(1, 2, 4, 8), tensor(1, 2, 2, 8), adjacent=False).edge(),
]

OPS = [
    Op(
        "flash_attn",
        attend,
        ATTENTION_SAMPLES,
        paddle=paddle_attention,
        unfused=unfused_attention,
        torch=Aten(
            "_scaled_dot_product_flash_attention_for_cpu",
            torch_attention,
            grad="_scaled_dot_product_flash_attention_for_cpu_backward",
        ),
        grad=True,
        # The algorithm's backward pass subtracts nearly equal sums, one of them over the rounded output.
        slack=3,
        domain=Domain(values=[(-30, 30)]),
    ),
    Op(
        "fused_rotary_position_embedding",
        rotary,
        ROTARY_SAMPLES,
        paddle=paddle_rotary,
        unfused=unfused_rotary,
        grad=True,
    ),
]
