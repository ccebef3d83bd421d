"""PyTorch on NVIDIA cards."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import torch

from opgate.worker import UnfitBuildError
from opgate.worker.torch import TorchRunner
from opgate_cuda.runner import CudaRunner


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

    def add_on_card(self, left: float, right: float) -> float:
        operands = [torch.tensor([number], dtype=torch.float32, device=self.device) for number in (left, right)]
        return float(torch.add(*operands).item())
