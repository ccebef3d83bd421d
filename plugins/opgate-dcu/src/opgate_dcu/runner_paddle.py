"""Paddle on Hygon DCUs, which it calls `gpu`."""

from collections.abc import Mapping
from typing import Any

import paddle

from opgate.worker import UnfitBuildError
from opgate.worker.paddle import PaddleRunner
from opgate_dcu.runner import UNFIT_ADVICE, hip_runtime, is_dtk


class DcuPaddleRunner(PaddleRunner):
    """Runs Paddle's HIP kernels, and refuses a build that does not run on DTK."""

    unfit_advice = UNFIT_ADVICE

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        super().__init__(backend, options)
        if not paddle.base.core.is_compiled_with_rocm():
            raise UnfitBuildError(f"{self.build()} is no HIP build; install paddlepaddle-dcu")
        # Paddle names every HIP build paddlepaddle-dcu, so only the library behind it gives AMD's away.
        runtime = hip_runtime()
        if runtime and not is_dtk(runtime):
            raise UnfitBuildError(f"{self.build()} runs on {runtime}, which is not DTK's; source DTK's env.sh")

    def flags(self) -> dict[str, Any]:
        return {"FLAGS_gemm_use_half_precision_compute_type": False}  # the tolerances are for sums in fp32
