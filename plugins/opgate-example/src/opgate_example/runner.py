"""Runs in the framework's interpreter. A real vendor's build brings its device along, and needs none of this."""

import os
from pathlib import Path

from opgate.worker import compile_for_paddle


def prepare(cache: Path) -> None:
    """Compile the example device, and tell Paddle where to find the library on import."""
    flags = ["-DPADDLE_WITH_CUSTOM_DEVICE", "-DPADDLE_WITH_CUSTOM_KERNEL"]
    library = compile_for_paddle(Path(__file__).with_name("device.cc"), cache, flags)
    os.environ["CUSTOM_DEVICE_ROOT"] = str(library.parent)
