"""Runs Paddle's XPU kernels, and works out which of them this generation is allowed to run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import paddle

from opgate.engine.call import Call
from opgate.worker import DType, UnfitBuildError
from opgate.worker.paddle import PaddleRunner
from opgate_xpu.runner import UNFIT_ADVICE, refuse_simulator

# By name, because a VarType does not equal the paddle dtype that it prints as.
VAR_TYPES = {dtype.name: dtype for dtype in DType} | {"FP8_E4M3FN": DType.FP8_E4M3}


class XpuPaddleRunner(PaddleRunner):
    """Runs Paddle's XPU kernels. The option `version` is the `XPUVersion` of the cards that were detected."""

    unfit_advice = UNFIT_ADVICE

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        if not paddle.base.core.is_compiled_with_xpu():
            raise UnfitBuildError(f"paddle {paddle.__version__} was built without XPU; install paddlepaddle-xpu")
        refuse_simulator()
        ops = os.environ.get("XPU_BLACK_LIST")
        if ops:
            raise UnfitBuildError(f"XPU_BLACK_LIST sends {ops} to the CPU; unset it, and waive those cells instead")

    def device_count(self) -> int:
        try:
            return int(paddle.base.core.get_xpu_device_count())
        except (OSError, RuntimeError) as error:
            on_one_line = " ".join(str(error).split())
            raise UnfitBuildError(f"the XPU runtime does not start: {on_one_line}") from None

    def attach(self, cards: int) -> None:
        super().attach(cards)
        for index in range(cards):
            seen = paddle.base.core.get_xpu_device_version(index).name
            detected = self.options["version"]
            if seen != detected:
                raise UnfitBuildError(f"{self.build()} takes the card for an {seen}, but an {detected} was detected")

    def claims(self) -> Iterable[tuple[str, DType]]:
        return self._listed | self._strided

    @cached_property
    def _listed(self) -> set[tuple[str, DType]]:
        """Return the registered kernels that are on this generation's op list.

        All generations share the registry. A kernel that the list lacks falls back to the CPU.
        """
        core = paddle.base.core
        version = getattr(core.XPUVersion, self.options["version"])
        listed = set()
        for name, var_types in core.get_xpu_device_op_list(version).items():
            # Paddle looks a kernel up under its old op's name and under its own.
            for kernel in (core._get_phi_kernel_name(name), name):
                for var_type in var_types:
                    listed.add((kernel, VAR_TYPES.get(var_type.name)))
        return self._registered(strided=False) & listed

    @cached_property
    def _strided(self) -> set[tuple[str, DType]]:
        """Return the kernels that make a view, which eager mode chooses before it reads the op list."""
        return self._registered(strided=True)

    def _registered(self, strided: bool) -> set[tuple[str, DType]]:
        registry = paddle.base.core._get_registered_phi_kernels("all")
        registered = set()
        for op, keys in registry.items():
            for key in keys:
                is_strided = "STRIDED" in key
                if is_strided != strided:
                    continue
                cell = self.cell(op, key)
                if cell and cell.backend == self.backend:
                    registered.add((cell.op, cell.dtype))
        return registered

    def modes(self, call: Call, every: bool) -> Sequence[str]:
        modes = super().modes(call, every)
        claim = (call.kernel, call.dtype)
        if claim in self._strided and claim not in self._listed:
            return [mode for mode in modes if mode == "eager"]
        return modes

    def configure_predictor(self, config: Any) -> None:
        config.enable_xpu()
        config.set_xpu_device_id(0)
