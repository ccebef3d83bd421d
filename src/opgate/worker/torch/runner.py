"""Runs catalog ops on PyTorch, in eager mode."""

from __future__ import annotations

import contextlib
import hashlib
import importlib
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from opgate.catalog import Aten, Case, Op, Tensor
from opgate.model import Build
from opgate.worker import script
from opgate.worker.runner import SEED, Runner, bind
from opgate.worker.torch import modes
from opgate.worker.torch.witness import TorchWitness
from opgate.worker.witness import Witness


def _aten(op: Op) -> Aten | None:
    return Aten(op.torch) if isinstance(op.torch, str) else op.torch


class TorchRunner(Runner):
    """Runs ops on PyTorch. The option `device` is the device type, as `torch.device` takes it."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        self.device: str = options.get("device", "cpu")
        with contextlib.suppress(ImportError):
            importlib.import_module("torch._dynamo")  # or every job would import it on first use, for a second

    def device_count(self) -> int | None:
        if self.device == "cpu":
            return None
        return int(getattr(torch, self.device).device_count())

    def build(self) -> Build:
        libraries = Path(torch.__file__).parent.glob("lib/libtorch*")
        sizes = sorted((library.name, library.stat().st_size) for library in libraries)
        identity = hashlib.sha256(f"{torch.__version__} {torch.version.git_version} {sizes}".encode()).hexdigest()
        return Build("torch", str(torch.__version__), identity)

    def claims(self) -> None:
        """Return None: torch's registry has no dtype axis, so the claims come from a file."""

    def witness(self, cache: Path) -> Witness:
        return TorchWitness(self.backend, self.device)

    def kernel(self, op: Op, gradient: bool) -> str | None:
        aten = _aten(op)
        if aten is None:
            return None
        if gradient and aten.grad:
            return aten.grad
        return aten.kernel

    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        return ["eager"]

    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        if case.op.verify:
            torch.manual_seed(SEED)
        arrays = modes.eager(_binding(case), **self._arguments(case, gradient))
        return [Tensor.from_framework(array) for array in arrays]

    def script(self, case: Case, mode: str, gradient: bool) -> str:
        arguments = self._arguments(case, gradient)
        argument_lines = "".join(f"    {key}={script.literal(value)},\n" for key, value in arguments.items())
        run = f"torch.manual_seed({SEED})\ngot = eager(\n    call,\n{argument_lines})\n"
        call = script.traced("call", _binding(case), ["torch"], case.inputs)
        return "\n\n".join([script.definitions(modes.eager), call, run])

    def _arguments(self, case: Case, gradient: bool) -> dict[str, Any]:
        return {**case.arrays(gradient), "device": self.device, "strided": case.sample.is_strided}


def _binding(case: Case) -> Callable[..., Any]:
    aten = _aten(case.op)
    assert aten is not None

    def call_aten_op(module: Any, *inputs: Any, **attrs: Any) -> Any:
        return getattr(module.ops.aten, aten.kernel)(*inputs, *attrs.values())

    return bind(aten.call or call_aten_op, case.sample.attrs, lambda module, dtype: getattr(module, dtype.long_name))
