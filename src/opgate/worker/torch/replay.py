"""Makes a recorded torch call again, through the very overload. A gradient's op is an op like any other."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

import torch

from opgate.catalog import Aten, Op
from opgate.model import DType
from opgate.model.trace import Call, marked
from opgate.worker.replay.replayer import NOT_UNIQUE, RANDOM, UNINITIALISED, Place, Replayer, tensor_places
from opgate.worker.torch.names import find, op_of
from opgate.worker.torch.registry import TORCH_NAMESPACES
from opgate.worker.torch.runner import TorchRunner
from opgate.worker.torch.scratch import SCRATCH

HAS_EFFECTS = re.compile(r"from_file|save|_print|_?(functional_)?assert.*|_cufft_.*|_?pin_memory|manual_seed")
UNINITIALISED_OPS = re.compile(r"(new_|_)?empty.*|_?resize.*")
UNIQUE_OUTPUTS = {
    "linalg_eig": (),
    "_linalg_eigvals": (),
    "linalg_eigvals": (),
    "_linalg_eigh": (0,),
    "_linalg_svd": (1,),
    "linalg_qr": (),
    "geqrf": (),
    "linalg_ldl_factor_ex": (),
    "linalg_lu": (),
    "linalg_lu_factor_ex": (),
    "linalg_lstsq": (0,),
    "mode": (0,),
}
"""Signs, orders and pivots are the library's choice, so only these outputs of a decomposition can be compared."""
FP32_EVERYWHERE = ("logsumexp", "norms", "saved_norms", "state_steps", "inv_scale", "found_inf", "grad_scale")
FP32_ON_CARDS = ("mean", "rstd", "save_mean", "save_invstd")
NUMBER_DTYPES = {"bool": "bool", "int": "int64", "float": "float64", "number": "float64"}


class TorchReplayer(Replayer):
    """What an op writes to counts as its output."""

    runner: TorchRunner
    has_strides = True

    def on_host(self) -> Replayer:
        return TorchReplayer(TorchRunner("cpu", {"scratch": self.runner.options.get("scratch", {})}))

    def why_not(self, call: Call) -> str:
        if HAS_EFFECTS.fullmatch(call.op) or TORCH_NAMESPACES.match(call.op):
            return "it is torch's own machinery, or reads or writes files"
        if _schema(call) is None:
            return f"this build has no {call.overload} with these arguments; name its module in the runner's `imports`"
        return ""

    def op(self, call: Call, binding: Callable[..., Any]) -> Op:
        return Op(call.op, lambda *_, **__: [], (), torch=Aten(call.op, binding))

    def apply(self, module: Any, call: Call, arguments: list[Any], dtype: DType) -> Any:
        schema = _schema(call)
        arguments = list(arguments)
        for position, declared in enumerate(schema.arguments):
            may_grow = declared.is_out or (position == 0 and "resize" in call.op)
            if may_grow and isinstance(call.arguments[position], dict):
                arguments[position] = arguments[position].clone()  # memory that NumPy owns cannot be resized
        positional = []
        keywords = {}
        for declared, value in zip(schema.arguments, arguments, strict=True):
            if not call.tensors and declared.name == "device":
                value = self.device(module)
            if not call.tensors and declared.name == "dtype" and value is None:
                value = getattr(module, dtype.long_name)
            is_number = isinstance(value, int | float) and str(declared.type) == "Tensor"
            if is_number and not torch._C._should_allow_numbers_as_tensors(call.op):
                fits = dtype.is_float or (type(value) is int and dtype is not DType.BOOL)
                value = module.tensor(value, dtype=getattr(module, dtype.long_name) if fits else None)
            if declared.kwarg_only:
                keywords[declared.name] = value
            else:
                positional.append(value)
        namespace, _, name = schema.name.partition("::")
        overload = getattr(getattr(getattr(module.ops, namespace), name), schema.overload_name or "default")
        result = overload(*positional, **keywords)
        if _gives_number(schema):
            return module.tensor(result, dtype=getattr(module, NUMBER_DTYPES[str(schema.returns[0].type)]))
        returned = [result] if len(schema.returns) == 1 else [result[each] for each in range(len(schema.returns))]
        return (*returned, *(arguments[position] for position in _written(schema)))

    def device(self, module: Any) -> Any:
        return self.runner.device

    def outputs(self, call: Call, gradient: bool) -> Sequence[Place]:
        if _gives_number(_schema(call)):
            return [(0, 0)]
        scratch = {**SCRATCH, **self.runner.options.get("scratch", {})}.get(call.op, ())
        return [(position, index) for position, index in tensor_places(call) if position not in scratch]

    def incomparable(self, call: Call, position: int) -> str:
        is_seeded = torch.Tag.nondeterministic_seeded in find(call.overload).tags
        if is_seeded and self.attributes(call).get("dropout_p") != 0:
            return RANDOM
        if UNINITIALISED_OPS.fullmatch(call.op):
            return UNINITIALISED
        if call.op == "mkldnn_rnn_layer_backward":
            return "it reads a workspace that only its forward call can fill"
        return "" if position in UNIQUE_OUTPUTS.get(call.op, [position]) else NOT_UNIQUE

    def fp32_tensors(self, call: Call) -> Collection[int]:
        on_cards = FP32_ON_CARDS if self.runner.device != "cpu" and "norm_backward" in call.op else ()
        named = zip(_schema(call).arguments, call.arguments, strict=True)
        return marked([value for declared, value in named if declared.name in (*FP32_EVERYWHERE, *on_cards)], "tensor")

    def attributes(self, call: Call) -> Mapping[str, Any]:
        schema = _schema(call)
        named = zip(schema.arguments if schema else (), call.arguments, strict=False)
        return {declared.name: value for declared, value in named if isinstance(value, bool | int | float | str)}


def _schema(call: Call) -> Any:
    """Return the schema of a call's overload, or None unless the dispatcher has one that fits."""
    if call.overload not in _overloads() or op_of(call.overload) != call.op:
        return None
    schema = find(call.overload)._schema
    return schema if len(schema.arguments) == len(call.arguments) else None


@cache
def _overloads() -> frozenset[str]:
    return frozenset(torch._C._dispatch_get_all_op_names())


def _gives_number(schema: Any) -> bool:
    return len(schema.returns) == 1 and str(schema.returns[0].type) in NUMBER_DTYPES


def _written(schema: Any) -> list[int]:
    """Return the positions of the arguments that an op writes to and does not return."""
    returned = [each.alias_info.before_set for each in schema.returns if each.alias_info and each.alias_info.is_write]
    positions = []
    for position, argument in enumerate(schema.arguments):
        if argument.alias_info and argument.alias_info.is_write and argument.alias_info.before_set not in returned:
            positions.append(position)
    return positions
