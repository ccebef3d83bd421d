"""What the CUDA runners of both frameworks share."""

import os

from opgate.worker import Runner


class CudaRunner(Runner):
    """A runner whose count of cards allows for MIG instances."""

    unfit_advice = "install a build whose CUDA version suits the card and its driver"

    def attach(self, cards: int) -> None:
        if "MIG-" in os.environ.get("CUDA_VISIBLE_DEVICES", ""):
            # However many MIG instances a process is given, CUDA may show it only one.
            count = self.device_count() or 0
            if 0 < count <= cards:
                return
        super().attach(cards)
