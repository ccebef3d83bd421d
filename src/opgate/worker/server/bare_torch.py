"""Imports torch without a device's extension, so that it can be forked although the device's runtime cannot."""

import contextlib
import importlib
import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path

from opgate.model.protocol import WorkerSettings
from opgate.worker.process.device_files import holds_device_file

AUTOLOAD = "TORCH_DEVICE_BACKEND_AUTOLOAD"


def has_device_apart(settings: WorkerSettings) -> bool:
    """Return whether the backend's runtime comes with a package other than torch, as far as its settings show."""
    spec = PathFinder.find_spec("torch") if settings.framework == "torch" and settings.runner else None
    if spec is None or spec.origin is None or settings.prepare:
        return False
    device = settings.options.get("device", "cpu")
    if device == "cpu":
        return bool(settings.options.get("imports"))
    return not Path(spec.origin).with_name(device).is_dir()  # torch has a package for each device of its own


def import_without_device(settings: WorkerSettings) -> bool:
    """Import torch and all that needs no device. Return False if the device has come with it after all."""
    before = os.environ.get(AUTOLOAD)
    os.environ[AUTOLOAD] = "0"
    torch = importlib.import_module("torch")
    del os.environ[AUTOLOAD]
    if before is not None:
        os.environ[AUTOLOAD] = before
    names = ["opgate.worker.torch", "torch.fx.experimental.symbolic_shapes"]
    names += ["pytest"] if settings.pytest else ["opgate.worker.cases.job"]
    for name in names:
        with contextlib.suppress(ImportError):  # a job that needs it reports that
            importlib.import_module(name)
    if "opgate.worker.cases.job" in sys.modules and not settings.checked:
        importlib.import_module("opgate.catalog.load").built_in()
    device = settings.options.get("device", "cpu")
    has_extension = any(name.partition(".")[0] in sys.modules for name in settings.options.get("imports", ()))
    return not (has_extension or holds_device_file() or (device != "cpu" and hasattr(torch, device)))


def load_devices() -> None:
    """Load the extensions that `import torch` would have loaded. Before 2.5, torch loads none."""
    torch = sys.modules["torch"]
    if os.environ.get(AUTOLOAD, "1") == "1" and hasattr(torch, "_import_device_backends"):
        torch._import_device_backends()
