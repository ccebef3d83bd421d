"""Builds the example's torch extension. A real vendor ships a wheel, and needs none of this."""

import os
import shutil
import sys
from pathlib import Path

from opgate.worker import compile_for_torch

EXTENSION = "torch_example"


def install_extension(cache: Path) -> None:
    """Compile the device, put its Python module beside the library, and make that module importable."""
    here = Path(__file__).parent
    folder = compile_for_torch(here / "torch_kernels.cc", cache).parent
    draft = folder / f"{EXTENSION}.{os.getpid()}.tmp"  # another worker may be importing the module
    shutil.copy2(here / "runner_extension.py", draft)
    draft.replace(folder / f"{EXTENSION}.py")
    sys.path.append(str(folder))
