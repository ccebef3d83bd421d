"""Paddle on NVIDIA cards."""

from collections.abc import Mapping
from typing import Any

import paddle

from opgate.worker import UnfitBuildError
from opgate.worker.paddle import PaddleRunner
from opgate_cuda.runner import CudaRunner


class CudaPaddleRunner(CudaRunner, PaddleRunner):
    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        core, name = paddle.base.core, f"paddle {paddle.__version__}"
        # A ROCm build says that it has CUDA, and has the same place and kernel keys.
        if core.is_compiled_with_rocm():
            raise UnfitBuildError(f"{name} was built for ROCm, not for CUDA; install paddlepaddle-gpu")
        if not core.is_compiled_with_cuda():
            raise UnfitBuildError(f"{name} was built without CUDA; install paddlepaddle-gpu")
        if core.is_compiled_with_xpu():
            raise UnfitBuildError(f"{name} was built for Kunlunxin cards; install paddlepaddle-gpu")
        super().__init__(backend, options)
