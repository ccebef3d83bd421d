"""PyTorch on NVIDIA cards."""

import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import torch

from opgate.worker import UnfitBuildError
from opgate.worker.torch import TorchRunner
from opgate_cuda.runner import CudaRunner
from opgate_cuda.runner_switches import Switches


class CudaTorchRunner(CudaRunner, TorchRunner):
    """Runs torch's CUDA kernels, and refuses a build whose `cuda` is not NVIDIA's."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        # Nothing here asks torch.cuda: a fork follows, and other vendors' builds answer there too.
        name = f"torch {torch.__version__}"
        if torch.version.hip:
            raise UnfitBuildError(f"{name} was built for ROCm, not for CUDA")
        if find_spec("torch_xmlir"):
            raise UnfitBuildError(f"{name} comes with torch_xmlir, which sends `cuda` to Kunlunxin cards")
        if not torch.version.cuda:
            raise UnfitBuildError(f"{name} was built without CUDA")
        super().__init__(backend, options)
        self._tf32 = Switches.of("torch", os.environ)

    def configure(self, module: Any) -> None:
        module.backends.cuda.matmul.allow_tf32 = self._tf32.cublas
        module.backends.cudnn.allow_tf32 = self._tf32.cudnn
