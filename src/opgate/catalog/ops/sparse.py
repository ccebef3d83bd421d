"""Paddle's sparse kernels, in COO and CSR. Each is a dense entry on a matrix that has a fixed pattern of zeros.

A sparse input is given as its stored values. A sparse result is made dense, so that its pattern is checked too.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import Array, DType, Input, Op, sample, tensor
from opgate.catalog.derived import ERROR, backward, entry_of
from opgate.catalog.ops.normalisation import softmax
from opgate.catalog.ops.unary import GRAPH_MODES
from opgate.catalog.samples import off_kinks

PATTERN = np.array([[1, 0, 1, 1], [0, 0, 0, 0], [0, 1, 0, 0], [1, 1, 0, 1], [0, 0, 1, 1]], bool)
ROWS, COLUMNS = (indices.tolist() for indices in PATTERN.nonzero())
ROW_STARTS = [0, *PATTERN.sum(1).cumsum().tolist()]
LAYOUTS = ("coo", "csr")
FLOATS = (DType.FP64, DType.FP32)
NUMBERS = (*FLOATS, DType.INT64, DType.INT32)
stored = partial(tensor, len(ROWS))

ELEMENTWISE = {
    "unary": ("abs", "asin", "asinh", "atan", "atanh", "expm1", "log1p", "sin", "sinh", "sqrt", "square", "tan", "pow"),
    "activation": ("tanh", "relu", "relu6", "leaky_relu"),
}
ARITHMETIC = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}


@dataclass(frozen=True)
class Sparse:
    """An op whose first `count` inputs are sparse."""

    reference: Callable[..., Any]
    """Of dense matrices."""
    call: Callable[..., Any]
    inputs: Sequence[Input]
    count: int = 1
    gives_dense: bool = False


def dense(values: Array) -> Array:
    matrix = np.zeros(PATTERN.shape, values.dtype)
    matrix[PATTERN] = values
    return matrix


def paddle_sparse(p: Any, layout: str, values: Any, has_gradient: bool = True) -> Any:
    shape = list(PATTERN.shape)
    if layout == "coo":
        return p.sparse.sparse_coo_tensor([ROWS, COLUMNS], values, shape, stop_gradient=not has_gradient)
    return p.sparse.sparse_csr_tensor(ROW_STARTS, COLUMNS, values, shape, stop_gradient=not has_gradient)


def entry(kernel: str, reference: Callable[..., Any], inputs: Sequence[Input], **options: Any) -> Op:
    samples = off_kinks(lambda _: [sample("matrix", *inputs)])
    return Op(kernel, reference, samples, skip_modes=GRAPH_MODES, domain=None, **options)


def forward(kernel: str, layout: str, op: Sparse, dtypes: Sequence[DType] = FLOATS) -> Op:
    def reference(*inputs: Array) -> Any:
        return op.reference(*map(dense, inputs[: op.count]), *inputs[op.count :])

    def call(p: Any, *inputs: Any) -> Any:
        out = op.call(p, *(paddle_sparse(p, layout, each) for each in inputs[: op.count]), *inputs[op.count :])
        return out if op.gives_dense else out.to_dense()

    return entry(kernel, reference, op.inputs, dtypes=dtypes, paddle=call)


def gradient(kernel: str, layout: str, op: Sparse) -> Op:
    """For an op of one input that keeps the pattern. Nothing leads a gradient from a CSR matrix to a dense one."""
    of_values = backward(lambda values: op.reference(dense(values))[PATTERN], pointwise=False)

    def call(p: Any, values: Any, flowing: Any) -> Any:
        x = paddle_sparse(p, layout, values)
        x.retain_grads()
        # `paddle.grad` crashes on a sparse tensor, so the gradient flows in through a product.
        p.sparse.multiply(op.call(p, x), paddle_sparse(p, layout, flowing, False)).backward()
        return x.grad.to_dense()

    def reference(values: Array, flowing: Array) -> Array:
        return dense(of_values(values, flowing)[0])

    inputs = [*op.inputs, stored(low=0.25)]
    return entry(f"{kernel}_grad", reference, inputs, dtypes=FLOATS, paddle=call, reference_error=ERROR)


def elementwise(family: str, name: str) -> Sparse:
    op = entry_of(family, name)
    first = op.samples_for(DType.FP32)[0]
    spec = first.inputs[0]
    # Off the kinks, a value may move up to a quarter away from where it was drawn.
    low = None if spec.low is None else max(np.ceil(spec.low * 4) / 4, -8)
    high = None if spec.high is None else np.floor(spec.high * 4) / 4

    def call(p: Any, x: Any) -> Any:
        module = p.sparse.nn.functional if "relu" in name else p.sparse
        return getattr(module, name)(x, *first.attrs.values())

    return Sparse(partial(op.reference, **first.attrs), call, [stored(low=low, high=high)])


def row_softmax(x: Array) -> Array:
    """Only the stored values take part."""
    return np.where(PATTERN, softmax(np.where(PATTERN, x, -np.inf), -1), 0)


def arithmetic(name: str) -> Sparse:
    return Sparse(
        ARITHMETIC[name], lambda p, x, y: getattr(p.sparse, name)(x, y), [stored(low=1), stored(low=2.5, high=9)], 2
    )


KEEPING_THE_PATTERN = {name: elementwise(family, name) for family, names in ELEMENTWISE.items() for name in names}
KEEPING_THE_PATTERN["softmax"] = Sparse(row_softmax, lambda p, x: p.sparse.nn.functional.softmax(x), [stored()])
REARRANGING = {
    "transpose": Sparse(np.transpose, lambda p, x: p.sparse.transpose(x, [1, 0]), [stored()]),
    "reshape": Sparse(lambda x: x.reshape(2, 10), lambda p, x: p.sparse.reshape(x, [2, 10]), [stored()]),
    "slice": Sparse(lambda x: x[2:5, 1:], lambda p, x: p.sparse.slice(x, [0, 1], [2, 1], [5, 4]), [stored()]),
    "sum": Sparse(lambda x: x.sum(1, keepdims=True), lambda p, x: p.sparse.sum(x, -1, keepdim=True), [stored()]),
}
SCALING = {
    "scale": Sparse(np.negative, lambda p, x: p.sparse.neg(x), [stored()]),
    "divide_scalar": Sparse(lambda x: x / 4, lambda p, x: p._C_ops.sparse_divide_scalar(x, 4.0), [stored()]),
}
AS_IT_IS = Sparse(np.copy, lambda p, x: x, [stored(low=1)])
CONVERSIONS = {
    "coo_to_dense": ("coo", AS_IT_IS),
    "csr_to_dense": ("csr", AS_IT_IS),
    "sparse_coo_tensor": ("coo", AS_IT_IS),
    "coo_to_csr": ("coo", replace(AS_IT_IS, call=lambda p, x: x.to_sparse_csr())),
    "csr_to_coo": ("csr", replace(AS_IT_IS, call=lambda p, x: x.to_sparse_coo(2))),
    "dense_to_coo": ("coo", replace(AS_IT_IS, call=lambda p, x: x.to_dense().to_sparse_coo(2))),
    "dense_to_csr": ("coo", replace(AS_IT_IS, call=lambda p, x: x.to_dense().to_sparse_csr())),
    "coalesce_coo": ("coo", replace(AS_IT_IS, call=lambda p, x: p.sparse.coalesce(x))),
}


def in_layout(layout: str) -> list[Op]:
    ops = [forward(f"{name}_{layout}", layout, op) for name, op in (KEEPING_THE_PATTERN | SCALING).items()]
    ops += [gradient(f"{name}_{layout}", layout, op) for name, op in KEEPING_THE_PATTERN.items()]
    ops += [forward(f"{name}_{layout}", layout, op, NUMBERS) for name, op in REARRANGING.items()]
    ops += [forward(f"{name}_{layout}_{layout}", layout, arithmetic(name), NUMBERS) for name in ARITHMETIC]
    values = Sparse(lambda x: x[PATTERN], lambda p, x: x.values(), [stored()], gives_dense=True)
    return [*ops, forward(f"values_{layout}", layout, values, NUMBERS)]


OPS = [
    *(op for layout in LAYOUTS for op in in_layout(layout)),
    *(forward(kernel, layout, op, NUMBERS) for kernel, (layout, op) in CONVERSIONS.items()),
]
