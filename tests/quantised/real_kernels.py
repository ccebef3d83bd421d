"""Quantised kernels on torch: bitsandbytes', torch's own, and a few of ours. Those named `wrong_…` have a fault."""

import bitsandbytes  # noqa: F401
import numpy as np
import torch

from opgate.catalog import Aten, DType, Op, Traits, computed, llm, sample, tensor
from opgate.catalog.four_bit import NF4, nearest_codes, pack_4bit

BLOCK = 64
FP32, BF16, INT8, UINT8, E4M3 = DType.FP32, DType.BF16, DType.INT8, DType.UINT8, DType.FP8_E4M3
LEVELS = np.linspace(-1, 1, 256)
TABLE = tensor(values=LEVELS, dtype=FP32)
DENSE = Traits(dense=[1, 2, 3])
"""bitsandbytes ignores the strides of packed weights, scales and tables."""
bnb = torch.ops.bitsandbytes


def in_blocks(x, table):
    blocks = x.reshape(-1, BLOCK)
    scales = abs(blocks).max(-1)
    return nearest_codes(blocks / scales[:, None], table), scales


def to_nf4(x):
    codes, scales = in_blocks(x, NF4)
    return pack_4bit(codes, first="high").reshape(-1, 1), scales


def int8_rows(x):
    codes, greatest, _ = bnb.int8_vectorwise_quant(x)
    return codes, greatest[:, None] / 127


def nf4_linear(x, packed, scales):
    shape = (len(packed), x.shape[1])
    return x @ bnb.dequantize_4bit(packed, scales.flatten(), BLOCK, "nf4", shape, x.dtype).T


def int8_product(a, b, a_scales, b_scales):
    return bnb.int8_linear_matmul(a, b) * a_scales * b_scales.T


def fp8_product(a, b, a_scales, b_scales):
    return torch._scaled_mm(a, b.T, a_scales, b_scales.T, out_dtype=torch.bfloat16)


def to_fp8(x):
    scales = x.float().abs().amax(-1, keepdim=True) / 448
    return (x / scales).nan_to_num().to(torch.float8_e4m3fn), scales


@torch.library.custom_op("vendor::quantise", mutates_args=["out", "scales"], device_types="cpu")
def quantise(out: torch.Tensor, x: torch.Tensor, scales: torch.Tensor) -> None:
    codes, found = to_fp8(x)
    out.copy_(codes)
    scales.copy_(found)


@torch.library.custom_op("vendor::wrong_in_bytes", mutates_args=(), device_types="cpu")
def wrong_in_bytes(x: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    return x @ weights.to(torch.int8).to(x.dtype)  # they are unsigned


def truncated(x):
    bits = x.view(torch.int32) & -(1 << 20)
    return bits.view(torch.float32).to(torch.float8_e4m3fn)


BLOCKS = [sample("blocks", tensor(4, BLOCK))]
CODES = tensor(4, BLOCK, low=0, high=15, dtype=UINT8, passed=False)
SCALES = tensor(4, low=0.5, high=2, dtype=FP32)
PACKED = computed(lambda codes, _: pack_4bit(codes, first="high"), dtype=UINT8)

OPS = [
    Op(
        "quantize_blockwise",
        lambda x, table, blocksize: in_blocks(x, table),
        [sample("blocks", tensor(4, BLOCK), TABLE, blocksize=BLOCK)],
        torch="bitsandbytes::quantize_blockwise",
        dtypes=[FP32],
        out=lambda *_, **__: (UINT8, FP32),
        steps=1,
        traits=DENSE,
    ),
    Op(  # it declares the storage dtype
        "dequantize_blockwise",
        lambda codes, scales, table, **_: table[codes] * scales.repeat(BLOCK).reshape(codes.shape),
        [sample("blocks", tensor(4, BLOCK, low=0, high=255), SCALES, TABLE, blocksize=BLOCK, dtype=FP32)],
        torch="bitsandbytes::dequantize_blockwise",
        dtypes=[UINT8],
        out=lambda *_, **__: FP32,
        traits=DENSE,
    ),
    Op(
        "quantize_4bit",
        to_nf4,
        BLOCKS,
        torch=Aten(
            "bitsandbytes::quantize_4bit", lambda t, x: t.ops.bitsandbytes.quantize_4bit(x, BLOCK, "nf4", t.uint8)
        ),
        dtypes=[FP32, BF16],
        out=lambda _: (UINT8, FP32),
        traits=Traits(packed=[0]),
    ),
    Op(  # it declares the float one
        "dequantize_4bit",
        lambda codes, _, scales, **__: NF4[codes] * scales[:, None],
        [sample("blocks", CODES, PACKED, SCALES, blocksize=BLOCK, kind="nf4", shape=[4, BLOCK], dtype=BF16)],
        torch="bitsandbytes::dequantize_4bit",
        dtypes=[BF16],
        traits=DENSE,
    ),
    llm.dynamic_quantise(name="int8_rows", function=int8_rows, to=INT8, per="row", dtypes=[FP32]),
    llm.dynamic_quantise(
        name="fp8_rows",
        torch=Aten("vendor::quantise", lambda t, x, out, scales: t.ops.vendor.quantise(out, x, scales)),
        to=E4M3,
        per="row",
        output_buffers=True,
        dtypes=[BF16],
    ),
    llm.scaled_matmul(name="int8_product", function=int8_product, per="row", out_dtype=FP32, dtypes=[INT8]),
    llm.scaled_matmul(name="fp8_product", function=fp8_product, per="row"),
    llm.weight_only_matmul(
        name="nf4_linear",
        function=nf4_linear,
        bits=4,
        per=BLOCK,
        table=NF4,
        pack=lambda codes: pack_4bit(codes, first="high"),
        scale_dtype=FP32,
        traits=DENSE,
        dtypes=[BF16],
    ),
    Op(
        "wrong_in_bytes",
        np.matmul,
        [sample("matrices", tensor(2, 8, dtype=BF16), tensor(8, 4, high=255))],
        torch="vendor::wrong_in_bytes",
        dtypes=[UINT8],
        out=lambda _: BF16,
    ),
    Op("wrong_rounding", lambda x: x, BLOCKS, function=truncated, dtypes=[FP32], out=lambda _: E4M3),
    Op(
        "wrong_format",
        lambda x: x,
        BLOCKS,
        function=lambda x: x.view(torch.float8_e5m2).float(),
        dtypes=[E4M3],
        out=lambda _: FP32,
    ),
]
