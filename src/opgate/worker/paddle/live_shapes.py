"""Knows which axes of a kernel's tensors belong together, so that a call can be cut and still fit.

A kernel that is called directly trusts its shapes, and would read and write out of bounds. So each op that may be cut
has a name for each axis, as in `einsum`. Axes that had one name and one length must keep one length, and an axis that
is named `.` must stay whole. Whether a cut changes the results is for `live.cuts` to find.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from opgate.model.trace import Argument, Shape

ELEMENTWISE = (
    r"(abs|cos|sin|exp|log|pow|r?sqrt|square|reciprocal|tanh|sigmoid|softplus|(leaky_)?relu6?|[gce]?elu|silu|swish|mish"
    r"|hard(swish|sigmoid|tanh)|clip|add|subtract|multiply|divide|maximum|minimum|elementwise_pow|where|masked_fill"
    r"|(log_)?softmax|dropout)(_grad)?|scale|cast|assign|contiguous|add_n|full_like|sgd|momentum|adamw?"
)
HAS_AXIS = re.compile(r"(add|subtract|multiply|divide)_grad")
"""Their last attribute may align the shapes in another way than from the end."""


@dataclass(frozen=True)
class Shapes:
    """The shapes of a whole call."""

    op: str
    arguments: Sequence[Argument]
    inputs: Sequence[Shape]
    outputs: Sequence[Shape | None]
    """Of each tensor of each output. One that the caller does not want is None."""

    def names(self) -> list[str] | None:
        """Return the names of the axes of each input and then of each output, or None if the call cannot be cut."""
        rule = next((rule for ops, rule in RULES.items() if re.fullmatch(ops, self.op)), None)
        names = rule(self) if rule else None
        shapes = [*self.inputs, *self.outputs]
        if names is None or len(names) != len(shapes):
            return None
        fits = all(shape is None or len(shape) == len(axes) for shape, axes in zip(shapes, names, strict=True))
        return names if fits else None

    def outputs_for(self, inputs: Sequence[Shape]) -> Sequence[Shape | None]:
        """Return the shapes of the outputs for inputs that may be cut. Raise `ValueError` if those do not fit."""
        if list(inputs) == list(self.inputs):
            return self.outputs
        names = self.names()
        if names is None:
            raise ValueError("the call cannot be cut")
        lengths: dict[tuple[str, int], int] = {}
        for axes, whole, part in zip(names, self.inputs, inputs, strict=False):
            for name, before, after in zip(axes, whole, part, strict=True):
                if lengths.setdefault((name, before), before if name == "." else after) != after:
                    raise ValueError("the shapes do not fit")
        return [
            shape and tuple(lengths.get(axis, axis[1]) for axis in zip(axes, shape, strict=True))
            for axes, shape in zip(names[len(inputs) :], self.outputs, strict=True)
        ]


def groups_position(op: str) -> int:
    """Return where a convolution has the number of its groups, counted from the end of its arguments."""
    return -3 if op.startswith("depthwise") else -2


def _from_the_end(rank: int) -> str:
    return "ZYXWVUTSR"[:rank][::-1]


def _elementwise(call: Shapes) -> list[str] | None:
    if HAS_AXIS.fullmatch(call.op) and call.arguments[-1] != -1:
        return None
    shapes = [shape or () for shape in (*call.inputs, *call.outputs)]
    try:
        np.broadcast_shapes(*shapes)
    except ValueError:
        return None
    return [_from_the_end(len(shape)) for shape in shapes]


def _product(call: Shapes) -> list[str] | None:
    left_rank, right_rank = (len(shape) for shape in call.inputs[:2])
    if min(left_rank, right_rank) < 2:
        return None
    left = _from_the_end(left_rank - 2) + ("km" if call.arguments[-2] else "mk")
    right = _from_the_end(right_rank - 2) + ("nk" if call.arguments[-1] else "kn")
    result = _from_the_end(max(left_rank, right_rank) - 2) + "mn"
    return [left, right, result, left, right] if call.op.endswith("_grad") else [left, right, result]


def _images(call: Shapes, channels: str, rank: int = 4) -> str:
    is_channel_last = any(text in ("NHWC", "NDHWC", "NLC") for text in call.arguments)
    space = "." * (rank - 2)
    return f"n{space}{channels}" if is_channel_last else f"n{channels}{space}"


def _convolution(call: Shapes) -> list[str] | None:
    groups = call.arguments[groups_position(call.op)]
    weight = call.inputs[1]
    if groups == 1:
        given, weights, made = "c", "oc..", "o"
    elif weight[:2] == (groups, 1):  # each channel is a group, and the caller counts them again
        given, weights, made = "c", "c...", "c"
    else:
        given, weights, made = ".", "....", "."
    names = [_images(call, given), weights, _images(call, made)]
    return [*names, *names[:2]] if call.op.endswith("_grad") else names


def _by_channel(call: Shapes) -> list[str] | None:
    ranks = [len(shape or ()) for shape in (*call.inputs, *call.outputs)]
    return ["c" * rank if rank < 2 else _images(call, "c", rank) for rank in ranks]


def _embedding(call: Shapes) -> list[str] | None:
    indices = _from_the_end(len(call.inputs[0]))
    return [indices, ".h", f"{indices}h", ".h"][: len(call.inputs) + 1]


def _cross_entropy(call: Shapes) -> list[str] | None:
    ranks = [len(shape or ()) for shape in (*call.inputs, *call.outputs)]
    is_over_last_axis = call.arguments[-1] in (-1, ranks[0] - 1)
    return [f"{_from_the_end(rank - 1)}." for rank in ranks] if is_over_last_axis and len(set(ranks)) == 1 else None


RULES: dict[str, Callable[[Shapes], list[str] | None]] = {
    ELEMENTWISE: _elementwise,
    r"matmul(_grad)?": _product,
    r"(depthwise_)?conv2d(_grad)?": _convolution,
    r"(batch_norm|pool2d)(_grad)?": _by_channel,
    r"embedding(_grad)?": _embedding,
    r"cross_entropy_with_softmax(_grad)?": _cross_entropy,
}
