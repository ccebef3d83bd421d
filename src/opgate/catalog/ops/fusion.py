"""Fused kernels, and patterns of plain ops that a graph pass may fuse. Each runner says what a pattern must become."""

from typing import Any

import numpy as np

from opgate.catalog import Array, DType, Op, sample, tensor
from opgate.catalog.llm.gated import Gate

LINEAR = tensor(8, 16), tensor(16, 8), tensor(8)
# With relu, the kernel keeps a bit for each output, and Paddle wants rows of a multiple of 128.
WIDE_LINEAR = tensor(8, 16), tensor(16, 128), tensor(128)


def bias_act(x: Array, bias: Array, act_method: str) -> Array:
    return np.asarray(np.maximum(x + bias, 0) if act_method == "relu" else Gate()(x + bias))


def unfused_relu(p: Any, x: Any) -> Any:
    # The CPU's relu loses a NaN, and its clip an infinity too.
    return p.where(x < 0, p.zeros_like(x), x)


def unfused_gemm_epilogue(p: Any, x: Any, w: Any, bias: Any, activation: str) -> Any:
    total = p.matmul(x, w) + bias
    return unfused_relu(p, total) if activation == "relu" else total


def unfused_bias_act(p: Any, x: Any, bias: Any, act_method: str) -> Any:
    total = x + bias
    if act_method == "relu":
        return unfused_relu(p, total)
    halves = p.split(total, 2, -1)
    return p.nn.functional.silu(halves[0]) * halves[1]


OPS = [
    Op(
        "matmul_add",
        lambda x, w, bias: x @ w + bias,
        [sample("matrix", *LINEAR)],
        paddle=lambda p, x, w, bias: p.add(p.matmul(x, w), bias),
        pattern=True,
    ),
    Op(
        "fused_gemm_epilogue",
        lambda x, w, bias, activation: np.maximum(x @ w + bias, 0 if activation == "relu" else -np.inf),
        [sample("none", *LINEAR, activation="none"), sample("relu", *WIDE_LINEAR, activation="relu")],
        paddle=lambda p, x, w, bias, activation: p._C_ops.fused_gemm_epilogue(x, w, bias, False, False, activation)[0],
        unfused=unfused_gemm_epilogue,
    ),
    Op(
        "fused_bias_act",
        bias_act,
        [sample(name, tensor(4, 16), tensor(16), act_method=name) for name in ("swiglu", "relu")],
        dtypes=(DType.FP32, DType.FP16, DType.BF16),
        paddle=lambda p, x, bias, act_method: p.incubate.nn.functional.fused_bias_act(
            x, bias, act_method=act_method, compute_dtype="default"
        ),
        unfused=unfused_bias_act,
    ),
]
