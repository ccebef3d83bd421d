"""Conversions to and from 8-bit integers, and their products. A real value `x` is stored as `x * scale + shift`."""

from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import QUANTISED, Array, DType, Input, Op, Sample, old_op, sample, tensor
from opgate.catalog.ops.matmul import fc, fused_matmul, matmul, matmul_with_flatten, old_matmul
from opgate.catalog.samples import shapes


def stored(x: Array, dtype: DType) -> Array:
    """Integers are rounded to the nearest, and saturate."""
    if dtype.is_float:
        return x
    return np.asarray(np.clip(np.rint(x), np.iinfo(dtype.value).min, np.iinfo(dtype.value).max))


def quantize_dtype(_: DType, is_negative_input: bool = False, bfloat16: bool = False, **attrs: float) -> DType:
    return DType.BF16 if bfloat16 else DType.INT8 if is_negative_input and not attrs.get("Shift") else DType.UINT8


def quantize(x: Array, **attrs: Any) -> Array:
    return stored(x * attrs["Scale"] + attrs.get("Shift", 0), quantize_dtype(DType.FP32, **attrs))


def dequantize(x: Array, Scale: float, Shift: float = 0) -> Array:
    return (x - Shift) / Scale


def requantize(
    dtype: DType, x: Array, Scale_in: float, Scale_out: float, Shift_in: float = 0, Shift_out: float = 0
) -> Array:
    return stored(dequantize(x, Scale_in, Shift_in) * Scale_out + Shift_out, DType.UINT8 if Shift_out else dtype)


def whole_range(dtype: DType) -> dict[str, Any]:
    return {"low": -128, "high": 255 if dtype is DType.UINT8 else 127}


def dequantize_samples(dtype: DType) -> list[Sample]:
    x = tensor(5, 16, **whole_range(dtype))
    shifted = [sample("shifted", x, Scale=12.5, Shift=100.0)] * (dtype is DType.UINT8)
    return shapes(sample("matrix", x, Scale=12.5), *shifted, **whole_range(dtype))


def requantize_samples(dtype: DType) -> list[Sample]:
    """The ratios of the scales put no result halfway between two integers."""
    x = tensor(5, 16, **whole_range(dtype))
    samples = shapes(sample("matrix", x, Scale_in=5.0, Scale_out=3.0), **whole_range(dtype))
    if dtype in QUANTISED:
        samples.append(sample("saturated", x, Scale_in=3.0, Scale_out=5.0).edge())
        samples.append(sample("shifted", x, Scale_in=5.0, Scale_out=3.0, Shift_out=64.0).edge())
    if dtype is DType.UINT8:
        samples.append(sample("reshifted", x, Scale_in=5.0, Scale_out=3.0, Shift_in=100.0, Shift_out=128.0).edge())
        samples.append(sample("shifted_down", x, Scale_in=5.0, Scale_out=3.0, Shift_in=200.0, Shift_out=64.0).edge())
    return samples


def product_dtype(_: DType, force_fp32_output: bool = False, **attrs: Any) -> DType:
    rectified = "relu" in (attrs.get("activation_type"), attrs.get("fuse_activation"))
    return DType.FP32 if force_fp32_output else DType.UINT8 if rectified else DType.INT8


def product_result(real: Array, scale: float, attrs: dict[str, Any]) -> Array:
    dtype = product_dtype(DType.INT8, **attrs)
    return real if dtype.is_float else stored(real * scale, dtype)


def quantised_fc(x: Array, w: Array, bias: Array, Scale_in: float, Scale_weights: list[float], **attrs: Any) -> Array:
    """The weights come as floats and the kernel quantises them."""
    w = np.rint(w * Scale_weights) / Scale_weights
    real = fc(x / Scale_in, w, bias, activation_type=attrs.get("activation_type", ""))
    return product_result(real, attrs["Scale_out"], attrs)


def quantised_flatten(x: Array, w: Array, scale_x: float, scale_y: list[float], **attrs: Any) -> Array:
    real = matmul_with_flatten(x / scale_x, np.rint(w * scale_y) / scale_y, attrs.get("x_num_col_dims", 1))
    return product_result(real, attrs["scale_out"], attrs)


def quantised_fused(x: Array, y: Array, Scale_x: float, Scale_y: float, Scale_out: float, **attrs: Any) -> Array:
    return product_result(fused_matmul(x / Scale_x, y / Scale_y, **attrs), Scale_out, attrs)


def activations(dtype: DType, *shape: int) -> Input:
    return tensor(*shape, low=-100, high=255 if dtype is DType.UINT8 else 100)


# Even and within 7 bits once scaled: without VNNI, oneDNN halves the weights, and larger products saturate.
WEIGHTS = tensor(16, 6, values=(np.arange(96) * 37 % 31 - 15) / 16, dtype=DType.FP32)
COLUMN_SCALES = [64.0, 32.0] * 3


def fc_samples(dtype: DType) -> list[Sample]:
    def make(name: str, **attrs: Any) -> Sample:
        scales = {"Scale_in": 64.0, "Scale_weights": [64.0], "Scale_out": 8.0}
        return sample(name, activations(dtype, 4, 16), WEIGHTS, tensor(6, dtype=DType.FP32), **scales | attrs)

    return [
        make("scaled"),
        make("fp32_out", Scale_out=1.0, force_fp32_output=True),
        make("relu", activation_type="relu").edge(),
        make("saturated", Scale_out=64.0).edge(),
        make("per_column", Scale_weights=COLUMN_SCALES).edge(),
    ]


def flatten_samples(dtype: DType) -> list[Sample]:
    def make(name: str, *shape: int, **attrs: Any) -> Sample:
        scales = {"scale_x": 64.0, "scale_y": [64.0], "scale_out": 8.0}
        return sample(name, activations(dtype, *shape), WEIGHTS, **scales | attrs)

    return [
        make("scaled", 4, 16),
        make("fp32_out", 4, 16, force_fp32_output=True),
        make("flattened", 2, 3, 4, 4, x_num_col_dims=2).edge(),
        make("per_column", 4, 16, scale_y=COLUMN_SCALES).edge(),
    ]


def fused_samples(dtype: DType) -> list[Sample]:
    def make(name: str, **attrs: Any) -> Sample:
        scales = {"Scale_x": 64.0, "Scale_y": 16.0, "Scale_out": 4.0}
        return sample(name, activations(dtype, 2, 3, 8), tensor(2, 8, 5, low=-30, high=30), **scales | attrs)

    return [
        make("scaled"),
        make("fp32_out", matmul_alpha=0.75, force_fp32_output=True),
        make("relu", fuse_activation="relu").edge(),
        make("saturated", Scale_out=128.0).edge(),
    ]


SMALL = partial(tensor, low=-4, high=4)
MATMUL_SAMPLES = [
    sample("matrix", SMALL(5, 7), SMALL(7, 3)),
    sample("batched", SMALL(2, 3, 4), SMALL(2, 4, 5)),
    sample("transposed", SMALL(6, 3), SMALL(4, 6), transpose_x=True, transpose_y=True).edge(),
    sample("broadcast_both", SMALL(2, 1, 2, 3), SMALL(1, 3, 3, 2)).edge(),
    sample("vector_right", SMALL(3, 7), SMALL(7)).edge(),
]
TIES = tensor(values=[-2.5, -1.5, -0.5, 0.5, 1.5, 2.5, np.inf, -np.inf, 3e9, -3e9])
QUANTIZE_SAMPLES = [
    *shapes(
        sample("signed", tensor(5, 16), Scale=50.0, is_negative_input=True),
        sample("unsigned", tensor(2, 3, 4, 5, low=0), Scale=100.0),
    ),
    sample("shifted", tensor(5, 16), Scale=50.0, Shift=128.0, is_negative_input=True).edge(),
    sample("saturated", tensor(5, 16), Scale=200.0).edge(),
    sample("special", TIES, Scale=1.0, is_negative_input=True).edge(),
    sample("to_bf16", tensor(5, 16), Scale=1.0, bfloat16=True).edge(),
]
# The reference rounds from float64 and the kernel from float32, so a result may land on the next integer.
product = partial(Op, dtypes=QUANTISED, out=product_dtype, steps=1, domain=None)

OPS = [
    Op(
        "quantize",
        quantize,
        QUANTIZE_SAMPLES,
        dtypes=[DType.FP32],
        old_ir=old_op("quantize", "Input", "Output"),
        out=quantize_dtype,
    ),
    Op(
        "dequantize",
        dequantize,
        dequantize_samples,
        dtypes=(*QUANTISED, DType.BF16),
        old_ir=old_op("dequantize", "Input", "Output"),
        out=lambda *_, **__: DType.FP32,
    ),
    *(
        Op(
            "requantize",
            partial(requantize, each),
            requantize_samples,
            dtypes=[each],
            old_ir=old_op("requantize", "Input", "Output", Shift_in=0.0, Shift_out=0.0),
            out=lambda dtype, **attrs: DType.UINT8 if attrs.get("Shift_out") else dtype,
        )
        for each in (*QUANTISED, DType.BF16)
    ),
    product("matmul", matmul, MATMUL_SAMPLES, old_ir=partial(old_matmul, "matmul_v2"), steps=0),
    product("matmul_with_flatten", quantised_flatten, flatten_samples, old_ir=old_op("mul", "X Y")),
    product("fused_matmul", quantised_fused, fused_samples, old_ir=partial(old_matmul, "fused_matmul")),
    product("fc", quantised_fc, fc_samples, old_ir=old_op("fc", "Input W Bias")),
]
