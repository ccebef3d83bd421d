"""Which cards the host has, and which of them this process was granted."""

import re

from opgate.plugin import Host, PciFunction, ToolError
from opgate_xpu import smi

CONTROL = "/dev/xpuctrl"
LOOKED_FOR = "looked for PCI devices 2057:* and 1d22:368x, the kunlun driver's devices, and /dev/xpuN"


def functions(host: Host) -> dict[str, PciFunction]:
    """Return the PCI functions of Kunlunxin cards, by address."""
    return {function.address: function for function in host.pci() if _is_xpu(function)}


def _is_xpu(function: PciFunction) -> bool:
    if function.vendor == 0x2057 or function.driver == "kunlun":
        return True
    # 1d22 is Baidu, which makes other devices too.
    return function.vendor == 0x1D22 and function.device >> 4 == 0x368


def nodes(host: Host, folder: str = "/dev") -> list[int]:
    """Return the N of each xpuN in `folder`. The control node does not count: a host without cards has it too."""
    numbers = []
    for name in host.names(folder, "xpu*"):
        if re.fullmatch(r"xpu[0-9]+", name):
            numbers.append(int(name.removeprefix("xpu")))
    return sorted(numbers)


def granted(host: Host) -> list[smi.Row | None]:
    """Return the cards whose nodes open, by the runtime's index. None stands for a card that xpu-smi omits."""
    fix = "load the kunlun driver, or give the container the device"
    if not host.can_open(CONTROL):
        raise ToolError(f"{CONTROL} does not open read-write; {fix}")
    opened = [node for node in nodes(host) if host.can_open(f"/dev/xpu{node}")]
    if not opened:
        raise ToolError(f"no /dev/xpuN opens read-write; {fix}")
    rows = smi.inventory(host)
    if len(rows) == len(opened):
        return list(rows)
    # In a container the tool may list the host's cards, while the runtime counts only the granted ones, from 0.
    by_node = _by_node(host, rows)
    return [by_node.get(node) for node in opened]


def _by_node(host: Host, rows: list[smi.Row]) -> dict[int, smi.Row]:
    """Return the rows by the number of their node in /dev."""
    linked = {}
    for row in rows:
        board_nodes = nodes(host, f"/sys/bus/pci/devices/{row.address}/kunlun")
        if row.part < len(board_nodes):
            linked[board_nodes[row.part]] = row
    if linked:
        return linked
    # Older drivers have no such links. Nothing promises that the tool's number is the node's, so that is
    # assumed only where a mistake would give a card of the same model.
    models = sorted({row.model for row in rows})
    if len(models) > 1:
        raise ToolError(f"cannot tell which of {', '.join(models)} the nodes in /dev are; grant all of them")
    return {row.number: row for row in rows}
