"""Sees every aten op that the dispatcher reaches, gradients too."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from opgate.model import Cell, DType, UsageError
from opgate.worker.witness import Witness


@cache
def dtype_of(dtype: Any) -> DType | None:
    try:
        return DType.parse(str(dtype).removeprefix("torch."))
    except UsageError:
        return None


def _tensors(values: Any) -> list[Any]:
    return [each for each in tree_leaves(values) if isinstance(each, torch.Tensor)]


def _kernel_dtype(op: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
    """torch's kernels have no dtype in their key. Adding bf16 to fp32 must count as fp32, and a mask as nothing."""
    given = [each.dtype for each in inputs if each.dtype != torch.bool] or [each.dtype for each in inputs]
    pointwise = torch.Tag.pointwise in op.tags
    if outputs and (not given or outputs[0].dtype in given or (not pointwise and outputs[0].dtype == inputs[0].dtype)):
        return outputs[0].dtype
    return reduce(torch.promote_types, given) if pointwise else given[0]


class TorchWitness(Witness):
    def __init__(self, backend: str, device: str) -> None:
        self._backend, self._device = backend, device
        self._entered: set[Cell] = set()
        self._corrupted: Cell | None = None
        self._changed = False
        self._mode = _Mode(self)
        self._mode.__enter__()

    def take(self) -> set[Cell]:
        entered, self._entered = self._entered, set()
        return entered

    def corrupt(self, cell: Cell | None) -> None:
        self._corrupted = cell

    def changed(self) -> bool:
        changed, self._changed = self._changed, False
        return changed

    def see(self, op: Any, arguments: Any, result: Any) -> Any:
        """Record a call, and give its result or a wrong one."""
        inputs, outputs = _tensors(arguments), _tensors(result)
        if not (inputs or outputs) or not (dtype := dtype_of(_kernel_dtype(op, inputs, outputs))):
            return result
        devices = (each.device.type for each in [*inputs, *outputs])
        device = next((each for each in devices if each != "cpu"), "cpu")
        name = op.overloadpacket.__name__
        name = name if name.endswith("__") else name.removesuffix("_")  # in place or not, it is one kernel
        cell = Cell(self._backend if device == self._device else device, name, dtype)
        self._entered.add(cell)
        if cell != self._corrupted:
            return result
        return tree_map(lambda each: self._wrong(each, op._schema.is_mutable), result)

    def _wrong(self, output: Any, in_place: bool) -> Any:
        if not isinstance(output, torch.Tensor) or output.layout != torch.strided or not output.numel():
            return output
        self._changed = True
        # A new tensor unless the op writes in place: a view shares its memory with an input.
        return (output if in_place else torch.empty_like(output)).fill_(int(not output.any()))


class _Mode(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, witness: TorchWitness) -> None:
        super().__init__()
        self._witness = witness

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._witness.see(op, (args, kwargs), op(*args, **(kwargs or {})))
