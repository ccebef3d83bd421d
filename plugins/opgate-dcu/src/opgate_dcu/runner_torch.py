"""PyTorch on Hygon DCUs, which it calls `cuda`."""

import re
from collections.abc import Mapping
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

import torch

from opgate.worker import UnfitBuildError
from opgate.worker.torch import TorchRunner
from opgate_dcu.runner import UNFIT_ADVICE, hip_runtime, is_dtk


def _is_hygons_wheel() -> bool:
    # The tag may be in the wheel's version alone. Only the metadata beside this torch speaks for it.
    beside = distributions(name="torch", path=[str(Path(torch.__file__).parents[1])])
    versions = [str(torch.__version__), *(distribution.version for distribution in beside)]
    return any(re.search(r"\+(das|.*dtk)", version) for version in versions)


class DcuTorchRunner(TorchRunner):
    """Runs torch's HIP kernels, and refuses a build that is not for DTK."""

    unfit_advice = UNFIT_ADVICE

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        if not torch.version.hip:
            raise UnfitBuildError(f"{self.build()} is no HIP build; install Hygon's wheel for this DTK")
        # A build from source has no tag.
        if not _is_hygons_wheel() and not is_dtk(hip_runtime()):
            raise UnfitBuildError(f"{self.build()} is for AMD's ROCm: neither its version nor its HIP library is DTK's")

    def configure(self, module: Any) -> None:
        # The tolerances are fp32's. torch allows TF32 in convolutions by default, and the newer DCUs have it.
        module.backends.cuda.matmul.allow_tf32 = False
        module.backends.cudnn.allow_tf32 = False
        # The tolerances are for sums in fp32. By default torch lets a product add its parts up in fp16 or bf16.
        module.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
        module.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False
