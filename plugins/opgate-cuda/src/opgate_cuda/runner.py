"""What the CUDA runners of both frameworks share."""

import os

from opgate.worker import Runner


class CudaRunner(Runner):
    def attach(self, cards: int) -> None:
        # However many MIG instances a process is given, CUDA may show it only one.
        if "MIG-" in os.environ.get("CUDA_VISIBLE_DEVICES", "") and 0 < (self.device_count() or 0) <= cards:
            return
        super().attach(cards)
