"""Runs catalog ops on PyTorch, in eager mode."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
from collections.abc import Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from opgate.catalog import Aten, Case, Op, Tensor
from opgate.model import Build, DType
from opgate.worker.runner import Runner, Witness
from opgate.worker.torch.witness import TorchWitness, dtype_of


def _aten(op: Op) -> Aten | None:
    return Aten(op.torch) if isinstance(op.torch, str) else op.torch


class TorchRunner(Runner):
    """Options: `device`, the device type as `torch.device` takes it."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        self.device: str = options.get("device", "cpu")
        with contextlib.suppress(ImportError):
            importlib.import_module("torch._dynamo")  # or every job would import it on first use, for a second

    def device_count(self) -> int | None:
        return None if self.device == "cpu" else int(getattr(torch, self.device).device_count())

    def build(self) -> Build:
        sizes = sorted((each.name, each.stat().st_size) for each in Path(torch.__file__).parent.glob("lib/libtorch*"))
        identity = hashlib.sha256(f"{torch.__version__} {torch.version.git_version} {sizes}".encode()).hexdigest()
        return Build("torch", str(torch.__version__), identity)

    def claims(self) -> None:
        """torch's registry has no dtype axis, so the claims come from a file."""

    def witness(self, cache: Path) -> Witness:
        return TorchWitness(self.backend, self.device)

    def kernel(self, op: Op, gradient: bool) -> str | None:
        aten = _aten(op)
        return None if aten is None else aten.grad if gradient and aten.grad else aten.kernel

    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        return ["eager"]

    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        with _disable_current_modes():  # moving data about must not look like the op
            inputs = [self._to_device(each) for each in case.inputs]
            wanted = [inputs[n].requires_grad_() for n in case.differentiated] if gradient else []
            cotangents = [self._to_device(each) for each in case.cotangents] if gradient else []
        # Only an op without inputs needs to be told where to run.
        with contextlib.nullcontext() if inputs else torch.device(self.device):
            outputs = _call(case, inputs)
        if gradient:
            floats = [n for n, each in enumerate(outputs) if each.requires_grad]
            outputs = torch.autograd.grad([outputs[n] for n in floats], wanted, [cotangents[n] for n in floats])
        with _disable_current_modes():
            return [_to_host(each) for each in outputs]

    def _to_device(self, tensor: Tensor) -> Any:
        values = torch.from_numpy(tensor.values.copy())
        return values.to(getattr(torch, tensor.dtype.long_name)).to(self.device)


def _call(case: Case, inputs: list[Any]) -> Any:
    aten = _aten(case.op)
    assert aten is not None
    attrs = {
        key: getattr(torch, value.long_name) if isinstance(value, DType) else value
        for key, value in case.sample.attrs.items()
    }
    if aten.call is None:
        outputs = getattr(torch.ops.aten, aten.kernel)(*inputs, *attrs.values())
    elif isinstance(aten.call, str):
        outputs = attrgetter(aten.call)(torch)(*inputs, **attrs)
    else:
        outputs = aten.call(torch, *inputs, **attrs)
    return list(outputs) if isinstance(outputs, tuple | list) else [outputs]


def _to_host(value: Any) -> Tensor:
    dtype = dtype_of(value.dtype)
    if dtype is None:
        raise ValueError(f"the framework gave a tensor of {value.dtype}")
    host = value.detach().cpu()
    wide = torch.float64 if dtype.is_float else torch.bool if dtype is DType.BOOL else torch.int64
    return Tensor((host if host.is_complex() else host.to(wide)).numpy(), dtype)
