"""Whether there is NVIDIA hardware, and which of it this process was granted."""

import shutil

from opgate.plugin import Host
from opgate_cuda.smi import TOOL, WSL_FOLDER, Gpu

VENDOR = 0x10DE
GPU_CLASSES = (0x0300, 0x0302)  # a card also has audio and USB functions
CONTROL = "/dev/nvidiactl"
WSL = "/dev/dxg"
LOOKED_FOR = f"looked for a PCI display function of vendor {VENDOR:x}, for {CONTROL}, and for {WSL} with {TOOL}"


def has_hardware(host: Host) -> bool:
    """Return whether the host shows any sign of an NVIDIA card."""
    for function in host.pci():
        if function.vendor == VENDOR and function.class_code >> 8 in GPU_CLASSES:
            return True
    # Sandboxes show no PCI function.
    if host.path(CONTROL).exists():
        return True
    # WSL2's node serves every vendor, but only NVIDIA's driver brings the tool.
    has_tool = shutil.which(TOOL, path=host.env.get("PATH", "")) or host.names(WSL_FOLDER, TOOL)
    return host.path(WSL).exists() and bool(has_tool)


def closed_node(host: Host, gpu: Gpu) -> str | None:
    """Return a device node that the card needs and that does not open, or None if the card can be used."""
    if host.can_open(WSL):
        return None
    if not host.can_open(CONTROL):
        return CONTROL
    # A node's number is not the tool's index. Where the driver does not give it, the tool's list has to do:
    # it leaves out the cards that it cannot open.
    minor = host.field(f"/proc/driver/nvidia/gpus/{gpu.address}/information", "Device Minor")
    pattern = f"nvidia{minor}" if minor.isdigit() else "nvidia[0-9]*"
    for name in host.names("/dev", pattern):
        if host.can_open(f"/dev/{name}"):
            return None
    return f"/dev/{pattern}"
