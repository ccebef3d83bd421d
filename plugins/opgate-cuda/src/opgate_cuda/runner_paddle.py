"""Paddle on NVIDIA cards."""

import os
from collections.abc import Mapping
from typing import Any

import paddle

from opgate.catalog import Op
from opgate.worker import DType, Fusion, UnfitBuildError
from opgate.worker.paddle import PaddleRunner
from opgate_cuda.runner import CudaRunner
from opgate_cuda.runner_switches import PADDLE_CUBLAS, PADDLE_CUDNN, Switches


class CudaPaddleRunner(CudaRunner, PaddleRunner):
    """Runs Paddle's CUDA kernels, and refuses a build for any other device."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        core = paddle.base.core
        name = f"paddle {paddle.__version__}"
        # A ROCm build says that it has CUDA, and has the same place and kernel keys.
        if core.is_compiled_with_rocm():
            raise UnfitBuildError(f"{name} was built for ROCm, not for CUDA; install paddlepaddle-gpu")
        if not core.is_compiled_with_cuda():
            raise UnfitBuildError(f"{name} was built without CUDA; install paddlepaddle-gpu")
        if core.is_compiled_with_xpu():
            raise UnfitBuildError(f"{name} was built for Kunlunxin cards; install paddlepaddle-gpu")
        super().__init__(backend, options)
        self._tf32 = Switches.of("paddle", os.environ)

    def configure(self, module: Any) -> None:
        module.base.core.set_cublas_switch(self._tf32.cublas)
        module.base.core.set_cudnn_switch(self._tf32.cudnn)

    def flags(self) -> dict[str, Any]:
        """Return the flags of precision that this build has. For TF32, older builds read the switches instead."""
        wanted = {
            PADDLE_CUBLAS: self._tf32.cublas,
            PADDLE_CUDNN: self._tf32.cudnn,
            "FLAGS_gemm_use_half_precision_compute_type": False,  # the tolerances are for sums in fp32
        }
        known = paddle.base.core.globals()
        return {name: value for name, value in wanted.items() if name in known}

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        if op.name != "matmul_add":
            return None
        fused = ["fused_gemm_epilogue"]
        passes = ["fused_gemm_epilogue_pass"]
        if dtype in (DType.FP32, DType.FP64):  # fusing these would change their results
            return Fusion("static", must=["matmul", "add"], never=fused, passes=passes)
        return Fusion("static", must=fused, never=["matmul"], passes=passes)
