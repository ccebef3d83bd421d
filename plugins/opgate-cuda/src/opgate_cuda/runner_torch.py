"""PyTorch on NVIDIA cards."""

import ctypes
import os
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import torch

from opgate.worker import UnfitBuildError
from opgate.worker.torch import TorchRunner
from opgate_cuda.runner import CudaRunner
from opgate_cuda.runner_switches import Switches

NOT_INITIALIZED = 3
"""What the driver answers to any call before `cuInit`."""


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

    def has_started_device(self) -> bool:
        # An open device file would not tell: NVML opens some too, and does a fork no harm.
        if self._poisons_forks():
            return True
        try:
            driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)  # as Triton or CuPy may have, without torch
        except OSError:
            return False
        return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != NOT_INITIALIZED)

    def configure(self, module: Any) -> None:
        module.backends.cuda.matmul.allow_tf32 = self._tf32.cublas
        module.backends.cudnn.allow_tf32 = self._tf32.cudnn
        # The tolerances are for sums in fp32. By default torch lets a product add its parts up in fp16 or bf16.
        module.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        module.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
