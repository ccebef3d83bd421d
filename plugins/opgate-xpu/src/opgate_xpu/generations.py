"""What each generation of card can do, and which cards belong to it."""

import re
from dataclasses import dataclass

from opgate.plugin import DType, PciFunction

_EXACT = (DType.INT64, DType.INT32, DType.INT16, DType.INT8, DType.UINT8, DType.BOOL)


@dataclass(frozen=True)
class Generation:
    """The arch, dtypes and limits that a generation of cards shares."""

    arch: str
    dtypes: tuple[DType, ...]
    max_ptr_size: int
    """How many floats a kernel must set aside for a tensor's maximum."""
    paddle_version: str
    """The member of Paddle's `XPUVersion` that selects its op list."""


# The dtypes are those that Paddle calls supported. A few kernels take more (fp64 everywhere, bf16 on KL2).
KL1 = Generation("kl1", (DType.FP32, *_EXACT), 4, "XPU1")
KL2 = Generation("kl2", (DType.FP32, DType.FP16, *_EXACT), 6, "XPU2")
KL3 = Generation("kl3", (DType.FP32, DType.FP16, DType.BF16, *_EXACT), 12, "XPU3")

_MODELS = {
    r"K100|K200": KL1,
    r"(R100|R200|R300|R420|RG800|RM80)(-.+)?": KL2,  # the suffix names a variant or an SR-IOV function
    r"P800( OAM| PCIe)?": KL3,
}


def identify(model: str, pci: PciFunction | None) -> Generation | None:
    """Return a card's generation, from its model name or else its PCI ids. Return None for an unknown card."""
    for pattern, generation in _MODELS.items():
        if re.fullmatch(pattern, model):
            return generation
    # Where the tool puts a KL2 card's model is unconfirmed. The ids by which its driver knows it are not.
    if pci and _has_kl2_ids(pci):
        return KL2
    return None


def _has_kl2_ids(pci: PciFunction) -> bool:
    is_kl2_chip = pci.vendor == 0x1D22 and pci.device == 0x3684
    is_kl2_board = pci.subsystem_vendor == 2 and 1 <= pci.subsystem_device <= 8
    return is_kl2_chip and is_kl2_board
