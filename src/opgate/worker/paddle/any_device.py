"""The runner of a Paddle device that has no plugin."""

from collections.abc import Mapping
from typing import Any

import paddle

from opgate.worker.paddle.runner import PaddleRunner
from opgate.worker.runner import no_such_device


class AnyDeviceRunner(PaddleRunner):
    """Nothing confines its process to one card, so it chooses the card of its option `card`."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        device = options["device"]
        super().__init__(backend, {**options, "keys": [device, device.upper(), f"{device.upper()}DNN", "KPS"]})
        self._place = f"{device}:{options['card']}"

    def attach(self, cards: int) -> None:
        try:
            self.configure(paddle)
            paddle.to_tensor([1.0]).numpy()
        except Exception as error:
            raise no_such_device(self, error) from None

    def wait(self) -> None:
        paddle.device.synchronize(self._place)

    def configure(self, module: Any) -> None:
        module.set_device(self._place)
