"""The frameworks' own kernels for the pack's norms, rotation, experts and sampling."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, Aten, DType, Op, Traits, llm
from opgate.catalog.llm.mixture import GROUPS, grouped_product
from opgate.catalog.ops.attention import unfused_rotary

RESIDUAL_SCALE = 0.5


def add_rms_norm(p: Any, x: Any, residual: Any, weight: Any, bias: Any, eps: float) -> Any:
    outputs = p.incubate.nn.functional.fused_rms_norm(x, weight, None, eps, 1, bias=bias, residual=residual)
    return outputs[0], outputs[1]


def unfused_add_rms_norm(p: Any, x: Any, residual: Any, weight: Any, bias: Any, eps: float) -> Any:
    total = x + residual + bias
    return total * p.rsqrt(p.mean(total * total, -1, keepdim=True) + eps) * weight, total


def add_layer_norm(p: Any, x: Any, residual: Any, weight: Any, shift: Any, bias: Any, eps: float) -> Any:
    # The kernel takes these two in fp32.
    affine = weight.astype("float32"), shift.astype("float32")
    outputs = p.incubate.nn.functional.fused_layer_norm(
        x, *affine, eps, RESIDUAL_SCALE, 1, bias=bias, residual=residual
    )
    return outputs[0], outputs[1]


def unfused_add_layer_norm(p: Any, x: Any, residual: Any, weight: Any, shift: Any, bias: Any, eps: float) -> Any:
    total = x + residual * RESIDUAL_SCALE + bias
    centred = total - p.mean(total, -1, keepdim=True)
    return centred * p.rsqrt(p.mean(centred * centred, -1, keepdim=True) + eps) * weight + shift, total


def by_position(p: Any, q: Any, k: Any, positions: Any, table: Any, is_fused: bool = True) -> Any:
    """Paddle's tables have a column for each feature."""
    parts = p.split(table if is_fused else p.gather(table, positions), 2, 1)
    cos, sin = (p.concat([parts[n]] * 2, 1).unsqueeze([0, 2]) for n in range(2))
    batch = q.unsqueeze(0), k.unsqueeze(0)
    if is_fused:
        turn = p.incubate.nn.functional.fused_rotary_position_embedding
        outputs = turn(*batch, sin=sin, cos=cos, position_ids=positions.unsqueeze(0), use_neox_rotary_style=False)
    else:
        outputs = unfused_rotary(p, *batch, sin, cos, adjacent=False)
    return outputs[0], outputs[1]


def in_one_batch(op: Op) -> Op:
    """Return an entry whose outputs have a first axis of length 1."""
    return replace(op, reference=lambda *inputs: [output[None] for output in op.reference(*inputs)])


def dispatch(p: Any, logits: Any, k: int) -> Any:
    """The kernel takes scores, and also moves the tokens. No expert's capacity is exceeded."""
    scores = p.nn.functional.softmax(logits.astype("float32"))
    outputs = p.incubate.nn.functional.moe_gate_dispatch(logits, scores, None, k, logits.shape[0], True)
    return outputs[1], outputs[4]


def draw(p: Any, x: Any, top_p: Any) -> Any:
    outputs = p.tensor.top_p_sampling(x, top_p)
    return outputs[1], outputs[0]


def with_probability(op: Op) -> Op:
    """Return the entry of a sampler that also gives the probability of each token that it draws. Both are columns."""
    verify_ids = op.verify
    assert verify_ids

    def verify(outputs: list[Array], x: Array, p: Array) -> Any:
        fault = verify_ids(outputs, x, p)
        if not fault and not np.allclose(outputs[1], np.take_along_axis(x, outputs[0], 1), 2.0**-7, 0):
            return "the scores are not the probabilities of the ids"
        return fault

    return replace(
        op,
        reference=lambda x, p: (x.argmax(1)[:, None], x.max(1)[:, None]),
        out=lambda dtype: [DType.INT64, dtype],
        verify=verify,
    )


OPS = [
    llm.add_norm(name="fused_rms_norm_quant", paddle=add_rms_norm, unfused=unfused_add_rms_norm, bias=True),
    llm.add_norm(
        name="fused_bias_residual_layernorm",
        paddle=add_layer_norm,
        unfused=unfused_add_layer_norm,
        norm="layer",
        bias=True,
        residual_scale=RESIDUAL_SCALE,
    ),
    in_one_batch(
        llm.rotary(
            name="fused_rotary_position_embedding",
            paddle=by_position,
            unfused=partial(by_position, is_fused=False),
            pairs="halves",
        )
    ),
    llm.routing(name="moe_gate_dispatch", paddle=dispatch, scoring="softmax", renormalize=False),
    llm.grouped_matmul(name="_grouped_mm", torch=Aten("_grouped_mm", since="2.9")),
    llm.grouped_matmul(
        name="batched_gemm",
        paddle=lambda p, x, matrices, sizes: p.incubate.nn.functional.batched_gemm(x, matrices, sizes),
        reference=lambda x, matrices, sizes: grouped_product(x, matrices, np.cumsum(sizes)),
        samples=GROUPS,
        dtypes=[DType.BF16],  # Paddle infers a bf16 output whatever the inputs are
    ),
    with_probability(
        llm.top_p_sampling(
            name="top_p_sampling",
            paddle=draw,
            takes="probabilities",
            last_token="clipped",
            p_dtype=None,
            traits=Traits(writes=[1]),  # the kernel keeps its random number in `p`
        )
    ),
]
