"""Matrix products."""

from functools import partial

import numpy as np

from opgate.catalog import FLOATS, QUANTISED, Array, DType, Op, Sample, old_op, sample, tensor


def matmul(x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    return np.asarray((x.swapaxes(-1, -2) if transpose_x else x) @ (y.swapaxes(-1, -2) if transpose_y else y))


def fc(x: Array, w: Array, bias: Array, in_num_col_dims: int = 1, activation_type: str = "") -> Array:
    out = x.reshape(*x.shape[:in_num_col_dims], w.shape[0]) @ w + bias
    return np.asarray(np.maximum(out, 0) if activation_type == "relu" else out)


def fc_samples(dtype: DType) -> list[Sample]:
    weight = partial(tensor, dtype=DType.FP32 if dtype is DType.BF16 else dtype)  # the bf16 kernel rounds them itself
    return [
        sample("matrix", tensor(4, 16), weight(16, 6), weight(6)),
        sample("3d", tensor(2, 3, 8), weight(8, 5), weight(5), in_num_col_dims=2),
        sample("relu", tensor(4, 16), weight(16, 6), weight(6), activation_type="relu"),
    ]


def quantised_fc(
    x: Array, w: Array, bias: Array, Scale_in: float, Scale_weights: list[float], Scale_out: float, **attrs: bool
) -> Array:
    """The weights come as floats and the kernel quantises them. A scale maps real values to integers."""
    out = fc(x / Scale_in, np.rint(w * Scale_weights) / Scale_weights, bias)
    return out if attrs.get("force_fp32_output") else np.clip(np.rint(out * Scale_out), -128, 127)


def quantised_fc_samples(dtype: DType) -> list[Sample]:
    x = tensor(4, 16, low=-100, high=255 if dtype is DType.UINT8 else 100)
    # Even and within 7 bits once scaled: without VNNI, oneDNN halves the weights, and larger products saturate.
    w = tensor(16, 6, values=(np.arange(96) * 37 % 61 - 30) / 32, dtype=DType.FP32)
    bias = tensor(6, dtype=DType.FP32)
    return [
        sample("scaled", x, w, bias, Scale_in=64.0, Scale_weights=[64.0], Scale_out=8.0),
        sample("fp32_out", x, w, bias, Scale_in=64.0, Scale_weights=[64.0], Scale_out=1.0, force_fp32_output=True),
    ]


MATMUL_SAMPLES = [
    sample("matrix", tensor(5, 8), tensor(8, 3)),
    sample("batched", tensor(2, 3, 4), tensor(2, 4, 5)),
    sample("transposed", tensor(6, 3), tensor(4, 6), transpose_x=True, transpose_y=True),
    sample("vector_right", tensor(3, 8), tensor(8)).edge(),
]

OPS = [
    Op("matmul", matmul, MATMUL_SAMPLES, dtypes=(*FLOATS, DType.INT32, DType.INT64), paddle="matmul", grad=True),
    Op("mm", matmul, MATMUL_SAMPLES[:1], torch="mm", grad=True),
    Op("bmm", matmul, MATMUL_SAMPLES[1:2], torch="bmm", grad=True),
    Op("fc", fc, fc_samples, old_ir=old_op("fc", "Input W Bias")),
    Op(
        "fc",
        quantised_fc,
        quantised_fc_samples,
        dtypes=QUANTISED,
        old_ir=old_op("fc", "Input W Bias"),
        out=lambda dtype, **attrs: DType.FP32 if attrs.get("force_fp32_output") else DType.INT8,
        steps=1,
    ),
]
