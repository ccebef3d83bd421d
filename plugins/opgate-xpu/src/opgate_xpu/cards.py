"""Which cards the host has, and which of them this process was granted."""

import re

from opgate.plugin import Host, PciFunction, ToolError
from opgate_xpu import smi

CONTROL = "/dev/xpuctrl"
LOOKED_FOR = "looked for PCI devices 2057:* and 1d22:368x, the kunlun driver's devices, and /dev/xpuN"


def functions(host: Host) -> dict[str, PciFunction]:
    # 1d22 is Baidu, which makes other devices too.
    return {
        each.address: each
        for each in host.pci()
        if each.vendor == 0x2057 or (each.vendor, each.device >> 4) == (0x1D22, 0x368) or each.driver == "kunlun"
    }


def nodes(host: Host, folder: str = "/dev") -> list[int]:
    """The N of each xpuN. The control node is none: the driver makes it also on a host without cards."""
    return sorted(int(name[3:]) for name in host.names(folder, "xpu*") if re.fullmatch(r"xpu[0-9]+", name))


def granted(host: Host) -> list[smi.Row | None]:
    """The cards whose nodes open, by the runtime's index. None stands for one that the tool does not list."""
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
    links = ((row, nodes(host, f"/sys/bus/pci/devices/{row.address}/kunlun")) for row in rows)
    if linked := {found[row.part]: row for row, found in links if row.part < len(found)}:
        return linked
    # Older drivers have no such links. Nothing promises that the tool's number is the node's, so that is
    # assumed only where a mistake would give a card of the same model.
    models = sorted({row.model for row in rows})
    if len(models) > 1:
        raise ToolError(f"cannot tell which of {', '.join(models)} the nodes in /dev are; grant all of them")
    return {row.number: row for row in rows}
