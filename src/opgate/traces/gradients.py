"""Finds the forward call of each of Paddle's gradient calls. Only autograd can reach a gradient kernel."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from opgate.model.trace import Argument, Call, marked

_SUFFIX = re.compile(r"(_double|_triple|_grad)?_grad$")
FORWARD_OPS = {"set_value_with_scalar_grad": "set_value", "set_value_grad": "set_value_with_tensor"}
"""Where the name is not the gradient's less `_grad`."""
DIFFERENTIATED = {
    "batch_norm": (0, 3, 4),
    "sync_batch_norm": (0, 3, 4),
    "gammaincc": (1,),
    "rank_attention": (2,),
}
"""The arguments for which a gradient kernel has outputs, where they are not the first that may be floats."""


def with_forward_calls(calls: Sequence[Call]) -> list[Call]:
    """Return the calls, each gradient with its forward call and the gradients that were wanted, or with a problem."""
    by_op: dict[str, list[Call]] = defaultdict(list)
    for call in calls:
        if not call.problem:
            by_op[call.op].append(call)
    paired = []
    for call in calls:
        if call.op.endswith("_grad") and not call.problem:
            candidates = by_op[FORWARD_OPS.get(call.op, _SUFFIX.sub("", call.op))]
            call = _paired(call, candidates)
        paired.append(call)
    return paired


def _paired(gradient: Call, candidates: Sequence[Call]) -> Call:
    fitting = [forward for forward in candidates if _wanted(gradient, forward)]
    if not fitting:
        problem = "its forward call was not seen"
        return replace(gradient, arguments=(), tensors=(), outputs=(), problem=problem)
    forward = max(fitting, key=lambda candidate: _likeness(gradient, candidate))
    # A replay needs none of the gradient's own attributes, and only the forward call's are known to hold no data.
    tensors = [argument for argument in gradient.arguments if marked(argument, "tensor")]
    arguments = (*tensors, *_attributes(forward))
    return replace(gradient, arguments=arguments, forward=forward, wanted=_wanted(gradient, forward))


def _wanted(gradient: Call, forward: Call) -> tuple[int, ...]:
    """Return the positions of the forward call's tensors that have a gradient, or none if the calls do not fit."""
    if replace(gradient, forward=forward).order > 1:
        return _all_floats(forward)
    wanted = []
    # A custom op's gradient is recorded with an output for each forward input.
    arguments = range(len(forward.arguments)) if "::" in forward.op else _differentiated(forward)
    for argument, output in zip(arguments, gradient.outputs, strict=False):
        for position, result in zip(marked(forward.arguments[argument], "tensor"), output, strict=False):
            if result is None:
                continue
            tensor = forward.tensors[position]
            if (tensor.shape, tensor.dtype) != (result.shape, result.dtype):
                return ()
            wanted.append(position)
    return tuple(wanted)


def _all_floats(forward: Call) -> tuple[int, ...]:
    """Return the tensors for which a higher gradient is replayed: all that can have one."""
    return tuple(marked([forward.arguments[position] for position in _differentiated(forward)], "tensor"))


def _differentiated(forward: Call) -> Sequence[int]:
    if forward.op in DIFFERENTIATED:
        return [position for position in DIFFERENTIATED[forward.op] if position < len(forward.arguments)]
    positions = []
    for position, argument in enumerate(forward.arguments):
        dtypes = [forward.tensors[tensor].dtype for tensor in marked(argument, "tensor")]
        if argument is None or any(dtype.is_float or dtype.is_complex for dtype in dtypes):
            positions.append(position)
    return positions


def _likeness(gradient: Call, forward: Call) -> tuple[int, int]:
    """Return how many of a gradient call's shapes, and of its attributes, a forward call has too."""
    shapes = {tensor.shape for tensor in (*forward.tensors, *forward.results)}
    same_shapes = sum(tensor.shape in shapes for tensor in gradient.tensors)
    own = list(map(repr, _attributes(gradient)))
    others = list(map(repr, _attributes(forward)))
    in_common = (Counter(own) & Counter(others)).total()
    return same_shapes, in_common + (own == others)


def _attributes(call: Call) -> list[Argument]:
    return [argument for argument in call.arguments if argument is not None and not marked(argument, "tensor")]
