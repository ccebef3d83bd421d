"""Runs Paddle's XPU kernels, and works out which of them this generation is allowed to run."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import paddle

from opgate.catalog import Case
from opgate.worker import DType, UnfitBuildError
from opgate.worker.paddle import PaddleRunner
from opgate_xpu.runner import refuse_simulator

# By name, because a VarType does not equal the paddle dtype that it prints as.
VAR_TYPES = {dtype.name: dtype for dtype in DType} | {"FP8_E4M3FN": DType.FP8_E4M3}


class XpuPaddleRunner(PaddleRunner):
    """Its own option is `version`, the `XPUVersion` of the cards that were detected."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        if not paddle.base.core.is_compiled_with_xpu():
            raise UnfitBuildError(f"paddle {paddle.__version__} was built without XPU; install paddlepaddle-xpu")
        refuse_simulator()
        if ops := os.environ.get("XPU_BLACK_LIST"):
            raise UnfitBuildError(f"XPU_BLACK_LIST sends {ops} to the CPU; unset it, and waive those cells instead")

    def device_count(self) -> int:
        try:
            return int(paddle.base.core.get_xpu_device_count())
        except (OSError, RuntimeError) as error:
            raise UnfitBuildError(f"the XPU runtime does not start: {' '.join(str(error).split())}") from None

    def attach(self, cards: int) -> None:
        super().attach(cards)
        for index in range(cards):
            seen, detected = paddle.base.core.get_xpu_device_version(index).name, self.options["version"]
            if seen != detected:
                raise UnfitBuildError(f"{self.build()} takes the card for an {seen}, but an {detected} was detected")

    def claims(self) -> Iterable[tuple[str, DType]]:
        return self._listed | self._strided

    @cached_property
    def _listed(self) -> set[tuple[str, DType]]:
        """All generations share the registry. A kernel that this one's list lacks falls back to the CPU."""
        core = paddle.base.core
        op_list = core.get_xpu_device_op_list(getattr(core.XPUVersion, self.options["version"]))
        # Paddle looks a kernel up under its old op's name and under its own.
        listed = {
            (kernel, VAR_TYPES.get(var_type.name))
            for name, var_types in op_list.items()
            for kernel in (core._get_phi_kernel_name(name), name)
            for var_type in var_types
        }
        return self._registered(strided=False) & listed

    @cached_property
    def _strided(self) -> set[tuple[str, DType]]:
        """Eager mode chooses a kernel that makes a view before it reads the list."""
        return self._registered(strided=True)

    def _registered(self, strided: bool) -> set[tuple[str, DType]]:
        registry = paddle.base.core._get_registered_phi_kernels("all")
        cells = (self.cell(op, key) for op, keys in registry.items() for key in keys if ("STRIDED" in key) == strided)
        return {(cell.op, cell.dtype) for cell in cells if cell and cell.backend == self.backend}

    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        modes = super().modes(case, gradient, every)
        cell = self.kernel(case.op, gradient), case.dtype
        if cell in self._strided and cell not in self._listed:
            return [mode for mode in modes if mode == "eager"]
        return modes

    def configure_predictor(self, config: Any) -> None:
        config.enable_xpu()
        config.set_xpu_device_id(0)
