"""The frameworks' own quantisers and quantised products. Paddle's need a card."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog import FP8, Aten, Domain, DType, Op, Sample, computed, llm, tensor
from opgate.catalog.entry import shape_of

HALVES = (DType.FP16, DType.BF16)
GROUP = 32
SCALE = 2.0**-8


def torch_per_tensor(t: Any, a: Any, b: Any, a_scale: Any, b_scale: Any, bias: Any) -> Any:
    return t.ops.aten._scaled_mm(a, b.t(), a_scale, b_scale, bias, None, t.bfloat16)


def torch_int4(t: Any, x: Any, codes: Any, scales: Any, offsets: Any) -> Any:
    packed = t.ops.aten._convert_weight_to_int4pack_for_cpu(codes.to(t.int32), 1)
    return t.ops.aten._weight_int4pack_mm_for_cpu(x, packed, GROUP, t.stack([scales.t(), offsets.t()], -1))


def paddle_blockwise(p: Any, x: Any) -> Any:
    return p.incubate.nn.functional.fp8_quant_blockwise(x, output_scale_transpose=False, using_pow2_scale=False)


def in_fours(op: Op) -> Op:
    """Paddle pads the rows of its scales to a multiple of four."""

    def fits(first: Sample) -> bool:
        return shape_of(first.inputs[0])[0] % 4 == 0

    domain = Domain(shapes="sizes", special=False, where=lambda case: fits(case.sample))
    return replace(op, samples=list(filter(fits, op.samples_for(op.dtypes[0]))), domain=domain)


def paddle_per_tensor(p: Any, a: Any, b: Any) -> Any:
    return p.linalg.fp8_fp8_half_gemm_fused(a, b, transpose_y=True, scale=SCALE**2, output_dtype="bfloat16")


def with_fixed_scales(op: Op) -> Op:
    """Paddle's scale is an attribute."""
    scale = tensor(values=[SCALE], dtype=DType.FP32, passed=False)
    samples = [replace(sample, inputs=(*sample.inputs[:2], scale, scale)) for sample in op.samples_for(op.dtypes[0])]
    return replace(op, samples=samples)


def paddle_weight_only(p: Any, x: Any, codes: Any, scales: Any) -> Any:
    packed = p.nn.quant.weight_quantize(codes.astype(x.dtype).t())[0]
    return p.nn.quant.weight_only_linear(x, packed, None, scales, "int8")


def with_full_rows(op: Op) -> Op:
    """Paddle's packer quantises too. It keeps the codes only if the largest of each row is 127."""

    def full(_x: Any, codes: Any, _scales: Any) -> Any:
        return np.where(np.arange(codes.shape[1]) == 0, 127, np.maximum(codes, -127))

    samples = []
    for sample in op.samples_for(op.dtypes[0]):
        x, codes, scales = sample.inputs
        given = computed(full, dtype=DType.INT8)
        samples.append(replace(sample, inputs=(x, replace(codes, passed=False), given, scales)))
    return replace(op, samples=samples, reference=lambda x, _, codes, scales: op.reference(x, codes, scales))


OPS = [
    llm.scaled_matmul(
        name="_scaled_mm", torch=Aten("_scaled_mm", torch_per_tensor, since="2.5"), per="tensor", bias=True, dtypes=FP8
    ),
    llm.weight_only_matmul(
        name="_weight_int8pack_mm", torch="_weight_int8pack_mm", bits=8, per="row", multiple_of=32, domain=Domain()
    ),
    llm.weight_only_matmul(
        name="_weight_int4pack_mm_for_cpu",
        torch=Aten("_weight_int4pack_mm_for_cpu", torch_int4, since="2.6"),
        bits=4,
        per=GROUP,
        offsets=True,
    ),
    in_fours(
        llm.dynamic_quantise(
            name="fp8_quant_blockwise",
            paddle=paddle_blockwise,
            to=DType.FP8_E4M3,
            per=128,
            scale_of_zeros=1,
            dtypes=[DType.BF16],
        )
    ),
    with_fixed_scales(llm.scaled_matmul(name="fp8_fp8_half_gemm_fused", paddle=paddle_per_tensor, per="tensor")),
    with_full_rows(
        llm.weight_only_matmul(
            name="weight_only_linear", paddle=paddle_weight_only, bits=8, per="row", multiple_of=64, dtypes=HALVES
        )
    ),
]
