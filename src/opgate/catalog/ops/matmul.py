"""Matrix products. Those of 8-bit integers are in `quantisation`."""

import math
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, Array, Aten, Domain, DType, Op, Sample, old_op, sample, tensor
from opgate.catalog.ranges import ANY_SIZES
from opgate.catalog.samples import OFF_WIDTH, sizes

SUMMABLE = (*FLOATS, DType.INT64, DType.INT32)


def matmul(x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False) -> Array:
    """A vector is its own transpose."""
    x = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    return np.asarray(x @ (y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y))


def legacy_matmul(x: Array, y: Array, transpose_x: bool = False, transpose_y: bool = False, alpha: float = 1) -> Array:
    return alpha * matmul(x, y, transpose_x, transpose_y)


def old_legacy_matmul(
    add: Any, x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False, **attrs: Any
) -> Any:
    return add("matmul", X=x, Y=y, transpose_X=transpose_x, transpose_Y=transpose_y, **attrs)


def old_matmul(
    kind: str, add: Any, *inputs: Any, transpose_x: bool = False, transpose_y: bool = False, **attrs: Any
) -> Any:
    return old_op(kind, "X Y ResidualData")(add, *inputs, trans_x=transpose_x, trans_y=transpose_y, **attrs)


def matmul_with_flatten(x: Array, y: Array, x_num_col_dims: int = 1, y_num_col_dims: int = 1) -> Array:
    rows, columns, inner = x.shape[:x_num_col_dims], y.shape[y_num_col_dims:], math.prod(y.shape[:y_num_col_dims])
    return (x.reshape(math.prod(rows), inner) @ y.reshape(inner, math.prod(columns))).reshape(*rows, *columns)


def activated(x: Array, activation: str) -> Array:
    return np.asarray({"": x, "relu": np.maximum(x, 0), "tanh": np.tanh(x)}[activation])


def fused_matmul(
    x: Array,
    y: Array,
    residual: Array | float = 0,
    matmul_alpha: float = 1,
    fuse_activation: str = "",
    fused_output_scale: float = 1,
    **attrs: Any,
) -> Array:
    """An operand can be reshaped and then transposed, and the result transposed and then reshaped."""
    if "fused_reshape_X" in attrs:
        x = x.reshape(attrs["fused_reshape_X"]).transpose(attrs["fused_transpose_X"])
    if "fused_reshape_Y" in attrs:
        y = y.reshape(attrs["fused_reshape_Y"]).transpose(attrs["fused_transpose_Y"])
    product = legacy_matmul(x, y, attrs.get("transpose_x", False), attrs.get("transpose_y", False), matmul_alpha)
    out = activated(product + residual, fuse_activation) * fused_output_scale
    if "fused_reshape_Out" in attrs:
        return out.transpose(attrs["fused_transpose_Out"]).reshape(attrs["fused_reshape_Out"])
    return out


def fc(x: Array, w: Array, bias: Array | float = 0, in_num_col_dims: int = 1, activation_type: str = "") -> Array:
    return activated(matmul_with_flatten(x, w, in_num_col_dims) + bias, activation_type)


def addmm(addend: Array, x: Array, y: Array, beta: float = 1, alpha: float = 1) -> Array:
    return np.asarray(beta * addend + alpha * (x @ y))


def pair(name: str, x: tuple[int, ...], y: tuple[int, ...], **attrs: Any) -> Sample:
    return sample(name, tensor(*x), tensor(*y), **attrs)


def edges(*samples: Sample) -> list[Sample]:
    return [each.edge() for each in samples]


def fc_samples(dtype: DType) -> list[Sample]:
    weight = partial(tensor, dtype=DType.FP32 if dtype is DType.BF16 else dtype)  # the bf16 kernel rounds them itself
    return [
        sample("matrix", tensor(4, 16), weight(16, 6), weight(6)),
        sample("3d", tensor(2, 3, 8), weight(8, 5), weight(5), in_num_col_dims=2),
        sample("relu", tensor(4, 16), weight(16, 6), weight(6), activation_type="relu"),
        *edges(
            sample("no_bias", tensor(3, 8), weight(8, 5)),
            sample("flattened", tensor(2, 3, 2, 2), weight(12, 5), weight(5)),
            sample("row_bias", tensor(3, 8), weight(8, 5), weight(1, 5)),
            sample("off_width", tensor(2, 3), weight(3, OFF_WIDTH), weight(OFF_WIDTH)),
            sample("one_row", tensor(1, 8), weight(8, 5), weight(5)),
            sample("one_column", tensor(3, 8), weight(8, 1), weight(1)),
            sample("empty_batch", tensor(0, 8), weight(8, 5), weight(5)),
        ),
    ]


MATRIX, BATCHED = pair("matrix", (5, 8), (8, 3)), pair("batched", (2, 3, 4), (2, 4, 5))
TRANSPOSED = pair("transposed", (6, 3), (4, 6), transpose_x=True, transpose_y=True)
MATRIX_EDGES = [
    *sizes(lambda m, k, n: pair("", (m, k), (k, n)), 2, 4, 3),
    pair("off_width", (2, OFF_WIDTH), (OFF_WIDTH, 3)).edge().forward_only(),
    MATRIX.strided(),
]
RANK_EDGES = edges(
    pair("transposed_left", (2, 4, 3), (2, 4, 2), transpose_x=True),
    pair("transposed_right", (2, 3, 4), (2, 4), transpose_y=True),
    pair("vector_right", (3, 8), (8,)),
    pair("vector_left", (4,), (4, 3)),
    pair("vectors", (5,), (5,)),
    pair("batched_vector_right", (2, 3, 4), (4,)),
    pair("batched_vector_left", (4,), (2, 4, 3)),
    pair("broadcast_left", (3, 4), (2, 4, 2)),
    pair("broadcast_right", (2, 3, 4), (4, 2)),
)
BROADCAST_EDGES = edges(
    pair("broadcast_both", (2, 1, 2, 3), (1, 3, 3, 2)),
    pair("broadcast_ranks", (3, 2, 4), (2, 1, 4, 2)),
    pair("vector_transposed", (3, 4), (4,), transpose_y=True),
    pair("empty_batch", (0, 2, 3), (0, 3, 4)),
    pair("empty_broadcast", (0, 2, 3), (1, 3, 4)),
)
LINEAR = pair("linear_layer", (2, 5, 16), (16, 8))
MATMUL_SAMPLES = [MATRIX, BATCHED, TRANSPOSED, LINEAR, *RANK_EDGES, *BROADCAST_EDGES, *MATRIX_EDGES]
LEGACY_SAMPLES = [MATRIX, BATCHED.given(alpha=0.75), TRANSPOSED, *RANK_EDGES, *MATRIX_EDGES]
FLATTEN_SAMPLES = [
    MATRIX,
    pair("flattened", (2, 2, 2, 3), (3, 2, 2, 2), x_num_col_dims=2, y_num_col_dims=2),
    pair("flattened_left", (3, 2, 2), (4, 3)).edge(),
    *MATRIX_EDGES,
]
HEADS = [0, 2, 1, 3]
FUSED_SAMPLES = [
    MATRIX,
    pair("residual_relu", (2, 3, 4), (2, 4, 5), matmul_alpha=0.75, fuse_activation="relu").given(tensor(2, 3, 5)),
    *edges(
        TRANSPOSED,
        pair("scaled_tanh", (3, 4), (4, 5), matmul_alpha=0.25, fuse_activation="tanh", fused_output_scale=3.0),
        pair("bias", (3, 4), (4, 5)).given(tensor(5)),
        pair("shared_residual", (2, 2, 3, 4), (2, 2, 4, 5)).given(tensor(1, 2, 3, 5)),
        pair("split_left", (2, 3, 8), (2, 2, 4, 5), fused_reshape_X=[2, 3, 2, 4], fused_transpose_X=HEADS),
        pair("split_right", (2, 2, 5, 3), (2, 3, 8), fused_reshape_Y=[2, 3, 2, 4], fused_transpose_Y=HEADS),
        pair("merged", (2, 2, 3, 4), (2, 2, 4, 5), fused_transpose_Out=HEADS, fused_reshape_Out=[2, 3, 10]),
    ),
    *RANK_EDGES,
    *BROADCAST_EDGES[:2],
    *MATRIX_EDGES,
]
ADDMM = sample("matrix", tensor(4, 3), tensor(4, 6), tensor(6, 3), beta=0.75, alpha=-1.5)
ADDMM_SAMPLES = [
    ADDMM,
    sample("bias", tensor(3), tensor(4, 6), tensor(6, 3)),
    *edges(
        sample("row", tensor(1, 3), tensor(2, 4), tensor(4, 3), beta=2.0),
        sample("column", tensor(2, 1), tensor(2, 4), tensor(4, 3), alpha=2.0),
        sample("single", tensor(1, 1), tensor(2, 4), tensor(4, 3)),
        sample("no_addend", tensor(2, 3), tensor(2, 4), tensor(4, 3), beta=0.0),
        sample("no_float32", tensor(2, 3), tensor(2, 4), tensor(4, 3), beta=0.1, alpha=0.3),
    ),
    *sizes(lambda m, k, n: sample("", tensor(m, n), tensor(m, k), tensor(k, n), beta=2.0), 2, 4, 3),
    ADDMM.strided(),
]
BMM_SAMPLES = [BATCHED, *sizes(lambda b, m, k, n: pair("", (b, m, k), (b, k, n)), 2, 2, 4, 3), BATCHED.strided()]
MV, DOT = pair("matrix", (5, 8), (8,)), pair("vectors", (16,), (16,))
DOT_SAMPLES = [DOT, *sizes(lambda n: pair("", (n,), (n,)), 4), DOT.strided()]
ROWS_SAMPLES = [pair("rows", (3, 8), (3, 8)), pair("empty_rows", (0, 4), (0, 4)).edge()]

OPS = [
    Op("matmul", matmul, MATMUL_SAMPLES, dtypes=SUMMABLE, paddle="matmul", grad=True, domain=ANY_SIZES),
    Op("legacy_matmul", legacy_matmul, LEGACY_SAMPLES, old_ir=old_legacy_matmul, grad=True, domain=ANY_SIZES),
    Op("matmul_with_flatten", matmul_with_flatten, FLATTEN_SAMPLES, old_ir=old_op("mul", "X Y"), grad=True),
    Op("fused_matmul", fused_matmul, FUSED_SAMPLES, old_ir=partial(old_matmul, "fused_matmul")),
    Op("fc", fc, fc_samples, old_ir=old_op("fc", "Input W Bias")),
    Op("mm", matmul, [MATRIX, *MATRIX_EDGES], dtypes=SUMMABLE, torch="mm", grad=True, domain=ANY_SIZES),
    Op("bmm", matmul, BMM_SAMPLES, dtypes=SUMMABLE, paddle="bmm", torch="bmm", grad=True, domain=ANY_SIZES),
    Op(
        "addmm",
        addmm,
        ADDMM_SAMPLES,
        paddle="addmm",
        torch=Aten("addmm", "addmm"),
        grad=True,
        domain=Domain(shapes="sizes", attrs={"beta": (0.0, 1.0, -1.0), "alpha": (0.0, 1.0, 0.125)}),
    ),
    Op(
        "addmm",
        addmm,
        [sample("integers", *ADDMM.inputs, beta=2, alpha=-3)],
        dtypes=(DType.INT64, DType.INT32),
        torch=Aten("addmm", "addmm"),
    ),
    Op(
        "mv",
        matmul,
        [MV, *sizes(lambda m, k: pair("", (m, k), (k,)), 3, 4), MV.strided()],
        dtypes=SUMMABLE,
        paddle="mv",
        torch="mv",
        grad=True,
        domain=ANY_SIZES,
    ),
    Op("dot", matmul, DOT_SAMPLES, dtypes=SUMMABLE, paddle="dot", torch="dot", grad=True, domain=ANY_SIZES),
    Op("dot", lambda x, y: (x * y).sum(-1), ROWS_SAMPLES, dtypes=SUMMABLE, paddle="dot", grad=True, domain=ANY_SIZES),
]
