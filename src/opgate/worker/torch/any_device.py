"""The runner of a torch device that has no plugin."""

from typing import Any

import torch

from opgate.worker.runner import no_such_device
from opgate.worker.torch.runner import TorchRunner


class AnyDeviceRunner(TorchRunner):
    """Nothing confines its process to one card, so it chooses the card of its option `card`."""

    def attach(self, cards: int) -> None:
        card = self.options["card"]
        try:
            count = getattr(getattr(torch, self.device, None), "device_count", lambda: 1)()
            if card >= count:
                raise LookupError(f"it sees {count} of that kind")
            self.configure(torch)
            self.touch_device()
        except Exception as error:
            raise no_such_device(self, error) from None

    def configure(self, module: Any) -> None:
        if self.options["card"]:
            getattr(module, self.device).set_device(self.options["card"])
