"""Makes a recorded Paddle call again, through `paddle._C_ops`, whose functions take what the kernels take."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import paddle

from opgate.catalog import Op
from opgate.model import DType
from opgate.model.trace import ITEM_BYTES, Call, marked
from opgate.worker.paddle.runner import PaddleRunner
from opgate.worker.paddle.scratch import checked_positions
from opgate.worker.replayer import NOT_UNIQUE, RANDOM, UNINITIALISED, Place, Replayer, tensor_places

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
HAS_EFFECTS = re.compile(
    r"(save|load)(_combine)?|read_file|print.*|py_func|run_program|assert|check_numerics|c_(?!embedding).*|all_(gather|reduce|to_all)|barrier"
    r"|broadcast|reduce(_scatter)?|(p_|partial_)?(send|recv)(_v2|_array)?|(push|pull)_.*|distributed_.*|global_.*"
)
RANDOM_OPS = re.compile(
    r".*(dropout|random|gaussian|uniform|sampl|shuffle_batch).*|rand(int|perm)|bernoulli|binomial|dirichlet|exponential"
    r"|gumbel_softmax|multinomial|poisson|rrelu|standard_gamma|nce|dpsgd|seed|graph_khop.*"
)
UNIQUE_OUTPUTS = {"eig": (), "eigh": (0,), "eigvals": (), "qr": (), "svd": (1,), "lu": (), "lstsq": (0,), "mode": (0,)}
"""Signs, orders and pivots are the library's choice, so only these outputs of a decomposition can be compared."""
IN_BYTES = {
    "as_strided": (3,),
    "index_elementwise_get": (5, 6),
    "index_elementwise_put": (6, 7),
    "index_elementwise_put_with_tensor": (6, 7),
    "set": (4,),
}
"""The strides and offsets that change with the size of an element."""
GRADIENT_FROM = {"batch_norm": (0,), "sync_batch_norm": (0,), "cross_entropy_with_softmax": (1,), "rms_norm": (0,)}
FP32_ARGUMENTS = {
    "batch_norm": (1, 2, 3, 4),
    "batch_norm_infer": (1, 2, 3, 4),
    "sync_batch_norm": (1, 2, 3, 4),
    "instance_norm": (1, 2),
    "check_finite_and_unscale": (1,),
    "update_loss_scaling": (2,),
    "sgd": (1,),
    "momentum": (3,),
    **dict.fromkeys(["adam", "adamw", "adamax", "adagrad", "adadelta", "lamb", "rmsprop"], tuple(range(2, 10))),
}


class _PlainCpu(PaddleRunner):
    """The CPU, with another runner's flags put back as they were."""

    def flags(self) -> dict[str, Any]:
        return dict(self.options["flags"])


class PaddleReplayer(Replayer):
    """A gradient kernel is reached through its forward call and autograd."""

    runner: PaddleRunner

    def on_host(self) -> Replayer:
        names = list(self.runner.flags())
        return PaddleReplayer(_PlainCpu("cpu", {"flags": paddle.get_flags(names) if names else {}}))

    def why_not(self, call: Call) -> str:
        if HAS_EFFECTS.fullmatch(call.op):
            return "it reads or writes files, or talks to other processes"
        if call.op.startswith(("fetch", "feed", "data", "shadow_")):
            return "it is the executor's own plumbing"
        if call.op not in _kernels() or _function_name(call.op) is None:
            return f"this build has no function that calls {call.op} directly"
        return ""

    def op(self, call: Call, binding: Callable[..., Any]) -> Op:
        name = (call.forward or call).op
        return Op(name, lambda *_: [], (), paddle=binding, grad=call.op if call.forward else False)

    def apply(self, module: Any, call: Call, arguments: list[Any], dtype: DType) -> Any:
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

    def outputs(self, call: Call, gradient: bool) -> Sequence[Place]:
        positions: Sequence[int] = checked_positions(call.op, len(call.outputs))
        if gradient:
            positions = GRADIENT_FROM.get(call.op, positions)
        places = []
        for position, index in tensor_places(call):
            tensor = call.outputs[position][index]
            has_gradient = tensor and (tensor.dtype.is_float or tensor.dtype.is_complex)
            if position in positions and (has_gradient or not gradient):
                places.append((position, index))
        return places

    def incomparable(self, call: Call, position: int) -> str:
        if RANDOM_OPS.fullmatch(call.op) and call.op not in ("grid_sample", "index_sample"):
            return RANDOM
        if call.op.startswith("empty") or call.op == "coalesce_tensor":
            return UNINITIALISED
        return "" if position in UNIQUE_OUTPUTS.get(call.op, [position]) else NOT_UNIQUE

    def fp32_tensors(self, call: Call) -> Collection[int]:
        arguments = [call.arguments[each] for each in FP32_ARGUMENTS.get(call.op, ()) if each < len(call.arguments)]
        return marked(arguments, "tensor")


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
