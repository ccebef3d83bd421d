"""The vendor's extension, which is installed as `torch_example`. Importing it gives torch the device `example`.

It is also the module `torch.example`, and uses nothing of opgate's.
"""

import ctypes
import sys
from pathlib import Path

import torch

_LIBRARY = ctypes.CDLL(str(Path(__file__).with_name("libtorch_kernels.so")))


def device_count() -> int:
    """Return how many cards this process may see."""
    return int(_LIBRARY.example_device_count())


def current_device() -> int:
    """Return the index of the card on which this thread makes new tensors."""
    return int(_LIBRARY.example_current_device())


def is_available() -> bool:
    """Return whether there is a card."""
    return device_count() > 0


def manual_seed_all(seed: int) -> None:
    """Do nothing: random ops fall back to the CPU, and use its generator."""


def _is_in_bad_fork() -> bool:
    return False


torch.utils.rename_privateuse1_backend("example")
torch._register_device_module("example", sys.modules[__name__])
