"""Credits one of torch's CPU kernels only when oneDNN did its work."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from opgate.engine.call import Call
from opgate.worker import DType, UnfitBuildError
from opgate.worker.torch import TorchRunner
from opgate_onednn.runner_collector import primitive_counter
from opgate_onednn.runner_routes import SERVED


class OneDnnTorchRunner(TorchRunner):
    """Runs the cases that torch hands to oneDNN. It steers nothing: each takes the path that it takes anywhere."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        if not torch.backends.mkldnn.is_available():
            raise UnfitBuildError(f"torch {torch.__version__} was built without oneDNN", may_lack=True)
        super().__init__(backend, options)

    def claims(self) -> Iterator[tuple[str, DType]]:
        for op, served in SERVED.items():
            for dtype in served.dtypes:
                yield op, dtype

    def modes(self, call: Call, every: bool) -> Sequence[str]:
        served = SERVED.get(call.kernel.removeprefix("aten::"))
        if served and not served.takes(call):
            return []
        return super().modes(call, every)

    def work_counter(self, cache: Path) -> Any:
        return primitive_counter(cache)
