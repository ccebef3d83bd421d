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
    if any(each.vendor == VENDOR and each.class_code >> 8 in GPU_CLASSES for each in host.pci()):
        return True
    # Sandboxes show no PCI function. WSL2's node serves every vendor, but only NVIDIA's driver brings the tool.
    has_tool = shutil.which(TOOL, path=host.env.get("PATH", "")) or host.names(WSL_FOLDER, TOOL)
    return host.path(CONTROL).exists() or (host.path(WSL).exists() and bool(has_tool))


def closed_node(host: Host, gpu: Gpu) -> str | None:
    """The node that this card needs and that does not open."""
    if host.can_open(WSL):
        return None
    if not host.can_open(CONTROL):
        return CONTROL
    # A node's number is not the tool's index. Where the driver does not give it, the tool's list has to do:
    # it leaves out the cards that it cannot open.
    minor = host.field(f"/proc/driver/nvidia/gpus/{gpu.address}/information", "Device Minor")
    pattern = f"nvidia{minor if minor.isdigit() else '[0-9]*'}"
    return None if any(host.can_open(f"/dev/{name}") for name in host.names("/dev", pattern)) else f"/dev/{pattern}"
