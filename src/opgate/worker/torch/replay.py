"""Makes a recorded torch call again, through the very overload. A gradient's op is an op like any other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import torch

from opgate.engine.traits import Traits, look_up
from opgate.model import DType
from opgate.model.trace import Call, marked
from opgate.worker.replayer import Place, Replayer
from opgate.worker.torch.names import find, op_of
from opgate.worker.torch.registry import TORCH_NAMESPACES
from opgate.worker.torch.traits import FP32_EVERYWHERE, FP32_ON_CARDS, RUNNING_STATISTICS, TRAITS, WRITTEN_UNMARKED

NUMBER_DTYPES = {"bool": "bool", "int": "int64", "float": "float64", "number": "float64"}


class TorchReplayer(Replayer):
    """What an op writes to counts as its output."""

    has_forms = True
    has_strides = True

    def __init__(self, device: str, scratch: Mapping[str, Sequence[int]], as_claimed: Callable[[str], str]) -> None:
        self._device = device
        self._scratch = scratch
        self._as_claimed = as_claimed

    def kernel(self, op: str) -> str:
        return self._as_claimed(op)

    def traits(self, call: Call) -> Traits:
        known = look_up(TRAITS, call.op)
        schema = _schema(call)
        if schema is None:
            return known
        on_cards = FP32_ON_CARDS if self._device != "cpu" and "norm_backward" in call.op else ()
        written = []
        in_fp32 = []
        for position, (declared, value) in enumerate(zip(schema.arguments, call.arguments, strict=True)):
            if declared.name in WRITTEN_UNMARKED or (declared.alias_info and declared.alias_info.is_write):
                written += marked(value, "tensor")
            if declared.name in (*FP32_EVERYWHERE, *on_cards):
                in_fp32.append(position)
        is_seeded = torch.Tag.nondeterministic_seeded in find(call.overload).tags
        return known | Traits(
            writes=written,
            scratch=self._scratch.get(call.op, ()),
            random=is_seeded and self.attributes(call).get("dropout_p") != 0,
            on_bits=call.overload.endswith("view.dtype"),
            fp32_arguments=in_fp32,
            # All but the incoming gradient were saved by a forward call, which chose their layout.
            dense=known.dense or (range(1, len(call.tensors)) if "backward" in call.op else ()),
        )

    def why_not(self, call: Call) -> str:
        if TORCH_NAMESPACES.match(call.op):
            return "it is torch's own machinery"
        if _schema(call) is None:
            return f"this build has no {call.overload} with these arguments; name its module in the runner's `imports`"
        return ""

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
        return (*returned, *(arguments[position] for position in (*_written(schema), *_statistics(schema))))

    def device(self, module: Any) -> Any:
        return self._device

    def outputs(self, call: Call) -> Sequence[Place]:
        schema = _schema(call)
        if _gives_number(schema):
            return [(0, 0)]
        statistics = enumerate(_statistics(schema), start=len(schema.returns) + len(_written(schema)))
        updated = [(output, 0) for output, argument in statistics if call.arguments[argument] is not None]
        return list(dict.fromkeys([*super().outputs(call), *updated]))  # a trace lacks them, and a live call has them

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


def _statistics(schema: Any) -> list[int]:
    """Return the positions of the arguments that a batch norm updates, although its schema does not say so."""
    positions = []
    for position, argument in enumerate(schema.arguments):
        if argument.name in RUNNING_STATISTICS and not argument.alias_info and "backward" not in schema.name:
            positions.append(position)
    return positions
