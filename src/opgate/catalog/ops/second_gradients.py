"""Second gradients. Each entry is the gradient of another, so that its own gradient is the second."""

from dataclasses import replace
from functools import partial
from typing import Any

from opgate.catalog import Aten, Case, DType, Op, Sample, sample, tensor
from opgate.catalog.derived import ERROR, backward, called, entry_of
from opgate.catalog.ops.convolution import case as convolution
from opgate.catalog.ops.matmul import pair
from opgate.catalog.ops.unary import GRAPH_MODES

CURVED = {
    "unary": ("sin", "cos", "log", "sqrt", "rsqrt", "square", "pow"),
    "activation": ("tanh", "sigmoid", "elu", "celu", "softplus"),
    "binary": ("multiply", "divide"),
}
STRAIGHT = {
    "unary": ("abs",),
    "activation": ("relu", "leaky_relu"),
    "binary": ("add", "subtract"),
    "shape": ("reshape",),
}
"""Their gradients depend only on the gradient that flows in."""
COMPOSED = ("log", "matmul", "multiply", "reshape", "subtract")
"""Eager mode makes their second gradients of other kernels, so those cases can only fail the first gradient's."""
SMALL = {
    ("matmul", "matmul"): pair("matrix", (2, 3), (3, 2)),
    ("convolution", "conv2d"): convolution("padded", (1, 1, 2, 2), (1, 1, 2, 2), padding=[1, 0, 0, 0]),
    ("convolution", "conv3d"): convolution("volume", (1, 1, 2, 1, 3), (1, 1, 1, 1, 2)),
}
"""Where the op is not pointwise, the reference's cost grows with the square of the sample's size."""


def paddle_gradient(op: Op, p: Any, *arguments: Any, **attrs: Any) -> Any:
    assert op.paddle
    *inputs, flowing = arguments
    for each in inputs:
        each.stop_gradient = False
    gradients = p.grad([called(op.paddle, p, *inputs, **attrs)], inputs, [flowing], create_graph=True)
    return [gradients[position] for position in range(len(inputs))]


def torch_gradient(aten: Aten, t: Any, *arguments: Any, **attrs: Any) -> Any:
    *inputs, flowing = arguments
    sources = [each.requires_grad_() for each in inputs]
    out = getattr(t.ops.aten, aten.kernel)(*sources, *attrs.values())
    return t.autograd.grad([out], sources, [flowing], create_graph=True)[0]


def torch_binding(aten: Aten | str | None) -> Aten | None:
    """torch has no kernels for second gradients, so these cases can only fail the first gradient's."""
    if isinstance(aten, Aten) and aten.grad and aten.call is None:
        return Aten(aten.grad, partial(torch_gradient, aten))
    return None


def second(op: Op, is_curved: bool, base: Sample | None = None) -> Op:
    def samples(dtype: DType) -> list[Sample]:
        first = base or op.samples_for(dtype)[0]
        flowing = tensor(*Case(op, first, dtype).expected[0].values.shape, low=0.25)
        inputs = [replace(spec, grad=is_curved) for spec in first.inputs]
        return [sample(f"second_{first.name}", *inputs, flowing, **first.attrs)]

    return Op(
        f"{op.name}_grad",
        backward(op.reference, op.pointwise),
        samples,
        dtypes=(DType.FP64, DType.FP32),
        paddle=partial(paddle_gradient, op),
        torch=torch_binding(op.torch),
        grad=f"{op.name}_grad" if op.name in COMPOSED else f"{op.name}_double_grad",
        pointwise=op.pointwise,
        skip_modes=[*GRAPH_MODES, "out", "in_place"],
        domain=None,
        reference_error=ERROR,
    )


OPS = [
    *(second(entry_of(family, name), True) for family, names in CURVED.items() for name in names),
    *(second(entry_of(family, name), False) for family, names in STRAIGHT.items() for name in names),
    *(second(entry_of(*key), True, base) for key, base in SMALL.items()),
]
