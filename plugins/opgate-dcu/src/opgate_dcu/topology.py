"""The cards that the kernel shows, in the order in which HIP numbers them."""

from dataclasses import dataclass

from opgate.plugin import Host

HYGON = 0x1D94
NODES = "/sys/class/kfd/kfd/topology/nodes"


@dataclass(frozen=True)
class Card:
    address: str
    vendor: int
    device_id: int
    render_node: str
    """Empty if sysfs does not tie one to the card."""
    gfx_target_version: int = 0
    unique_id: int = 0

    @property
    def is_dcu(self) -> bool:
        return self.vendor == HYGON


def cards(host: Host) -> list[Card]:
    """KFD's accelerators, of any vendor since each takes a number. Where it shows no DCU, those on the PCI bus."""
    known = _from_kfd(host)
    return known if any(card.is_dcu for card in known) else _from_pci(host)


def granted(host: Host, found: list[Card]) -> list[Card]:
    """Those whose render node opens. In a container sysfs shows every card, and HIP numbers only these."""
    if all(card.render_node for card in found):
        return [card for card in found if host.can_open(card.render_node)]
    # Which node is whose cannot be told, so it is all of them or none.
    opened = sum(host.can_open(f"/dev/dri/{name}") for name in host.names("/dev/dri", "renderD*"))
    return found if opened >= len(found) else []


def _from_pci(host: Host) -> list[Card]:
    found = []
    for function in host.pci():
        # Hygon's CPUs have the same vendor id, and the class of a DCU varies.
        if function.vendor == HYGON and function.device >> 12 in (5, 6):
            node = next((f"/dev/dri/{name}" for name in host.names(f"{function.path}/drm", "renderD*")), "")
            found.append(Card(function.address, HYGON, function.device, node))
    return found


def _from_kfd(host: Host) -> list[Card]:
    found = []
    for number in sorted(int(name) for name in host.names(NODES) if name.isdecimal()):
        lines = (line.split() for line in host.read(f"{NODES}/{number}/properties").splitlines())
        node = {words[0]: int(words[1]) for words in lines if len(words) == 2 and words[1].isdecimal()}
        if node.get("simd_count"):  # a CPU has none
            found.append(_card(node))
    return found


def _card(node: dict[str, int]) -> Card:
    location, minor = node.get("location_id", 0), node.get("drm_render_minor")
    return Card(
        address=f"{node.get('domain', 0):04x}:{location >> 8:02x}:{location >> 3 & 0x1F:02x}.{location & 7}",
        vendor=node.get("vendor_id", 0),
        device_id=node.get("device_id", 0),
        render_node=f"/dev/dri/renderD{minor}" if minor else "",
        gfx_target_version=node.get("gfx_target_version", 0),
        unique_id=node.get("unique_id", 0),
    )
