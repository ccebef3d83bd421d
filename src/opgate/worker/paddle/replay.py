"""Makes a recorded Paddle call again, through `paddle._C_ops`, whose functions take what the kernels take."""

from __future__ import annotations

import itertools
import re
from functools import cache
from typing import Any

import paddle

from opgate.engine.traits import Traits, look_up
from opgate.model import DType
from opgate.model.trace import ITEM_BYTES, TEXT, Call, leaves
from opgate.worker.paddle.custom_ops import RECORDED, is_custom
from opgate.worker.paddle.traits import TRAITS, checked_positions
from opgate.worker.replayer import Replayer

FUNCTIONS = {
    "arange": "arange_v2",
    "arange_tensor": "arange",
    "assign_value": "assign_value_",
    "determinant": "det",
    "split_strided": "split",
    "split_with_num_strided": "split_with_num",
    "graph_reindex": "reindex_graph",
    "hard_shrink": "hardshrink",
    "sequence_mask_scalar": "sequence_mask",
}
"""Where the function's name is neither the kernel's, nor that with `_`."""
TAKES_PLACE = re.compile(
    r"arange.*|assign_value|empty(_like)?|eye|full(_like|_int_array|_batch_size_like)?"
    r"|gaussian|(lin|log)space|rand(int|perm)|tri[lu]_indices"
    r"|truncated_gaussian_random|uniform"
)
IN_BYTES = {
    "as_strided": (3,),
    "index_elementwise_get": (5, 6),
    "index_elementwise_put": (6, 7),
    "index_elementwise_put_with_tensor": (6, 7),
    "set": (4,),
}
"""The strides and offsets that change with the size of an element."""


class PaddleReplayer(Replayer):
    """A gradient kernel is reached through its forward call and autograd."""

    def traits(self, call: Call) -> Traits:
        checked = checked_positions(call.op, len(call.outputs))
        scratch = [position for position in range(len(call.outputs)) if position not in checked]
        is_in_place = (_function_name(call.op) or "").endswith("_")
        writes = range(len(call.tensors)) if is_in_place else ()
        return Traits(scratch=scratch, writes=writes) | look_up(TRAITS, call.op)

    def kernel(self, op: str) -> str:
        return op.removeprefix(RECORDED)

    def may_widen(self, call: Call) -> bool:
        return not call.op.startswith(RECORDED)

    def why_not(self, call: Call) -> str:
        if call.op.startswith(RECORDED):
            return _why_not_custom(call)
        if call.op.startswith(("fetch", "feed", "data", "shadow_")):
            return "it is the executor's own plumbing"
        if call.op not in _kernels() or _function_name(call.op) is None:
            return f"this build has no function that calls {call.op} directly"
        return ""

    def apply(self, module: Any, call: Call, arguments: list[Any], dtype: DType) -> Any:
        if call.op.startswith(RECORDED):
            return _by_output(module._C_ops._run_custom_op(self.kernel(call.op), *arguments), call)
        arguments = list(arguments)
        for position in IN_BYTES.get(call.op, ()):
            arguments[position] = _rescaled(arguments[position], ITEM_BYTES[dtype], ITEM_BYTES[call.dtype])
        if call.op in ("argmax", "argmin"):  # some builds abort if their `_C_ops` get the kernel's arguments
            tensor, axis, keeps_axis, is_flat, index_dtype = arguments
            return getattr(module, call.op)(tensor, None if is_flat else axis, keeps_axis, index_dtype)
        if call.op == "embedding":
            arguments = [*arguments, False]  # a dense gradient
        elif call.op == "rnn":
            arguments = [*arguments[:4], module.zeros([1], "uint8"), *arguments[4:]]  # the state of its dropout
        elif call.op == "assign_value":
            arguments = [module.empty([0]), *arguments]
        elif call.op == "full_batch_size_like":
            arguments[2:4] = reversed(arguments[2:4])  # the function takes the dtype first
        elif call.op.startswith("arange"):
            arguments = [*arguments, getattr(module, dtype.long_name)]
        if TAKES_PLACE.fullmatch(call.op):
            arguments = [*arguments, self.device(module)]
        return getattr(module._C_ops, _function_name(call.op) or call.op)(*arguments)

    def gradients(self, module: Any, outputs: list[Any], inputs: list[Any]) -> list[Any]:
        # The outputs themselves flow in, or a linear op's gradient would not depend on its inputs.
        found = module.grad(outputs, inputs, outputs, create_graph=True)
        return [found[position] for position in range(len(inputs))]

    def device(self, module: Any) -> Any:
        return module.framework._current_expected_place()


def _why_not_custom(call: Call) -> str:
    if not is_custom(call.op.removeprefix(RECORDED)):
        return "its library is not loaded; load it in an op module, or in a module of the suite's `preload`"
    if TEXT in leaves(call.arguments):
        return f"the trace lacks its texts; record with `--keep-values {call.op}`"
    # The recorder reads only tensors on the host.
    if call.tensors and not any(tensor.statistics or tensor.values for tensor in call.tensors):
        return "it was not recorded on the CPU, so it may have no code for the CPU; give it a catalog entry"
    return ""


def _by_output(tensors: Any, call: Call) -> tuple[list[Any], ...]:
    """Return the tensors of each output. A custom op gives them all in one list."""
    positions = itertools.count()
    return tuple([tensors[next(positions)] for _ in output] for output in call.outputs)


@cache
def _kernels() -> frozenset[str]:
    return frozenset(paddle.base.core._get_registered_phi_kernels("all"))


def _rescaled(argument: Any, new_size: int, old_size: int) -> Any:
    if isinstance(argument, list):
        return [_rescaled(item, new_size, old_size) for item in argument]
    return argument // old_size * new_size


def _function_name(op: str) -> str | None:
    for name in (FUNCTIONS.get(op, op), op, f"{op}_"):
        if hasattr(paddle._C_ops, name):
            return name
    return None
