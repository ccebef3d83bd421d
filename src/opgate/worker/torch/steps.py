"""`opgate.engine.mode.Steps` on torch. Scripts get a copy, so this uses nothing of opgate's but `modes`."""

from types import SimpleNamespace
from typing import Any

from opgate.worker.torch.modes import to_device, unwatched


def steps_on(device: str) -> SimpleNamespace:
    """Return the steps of a call on a device."""

    def upload(array: Any) -> Any:
        with unwatched():
            return to_device(array, device)

    return SimpleNamespace(upload=upload)
