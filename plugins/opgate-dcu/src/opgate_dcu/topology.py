"""The cards that the kernel shows, in the order in which HIP numbers them."""

from dataclasses import dataclass

from opgate.plugin import Host

HYGON = 0x1D94
NODES = "/sys/class/kfd/kfd/topology/nodes"


@dataclass(frozen=True)
class Card:
    """An accelerator of any vendor, as the kernel shows it."""

    address: str
    vendor: int
    device_id: int
    render_node: str
    """Empty if sysfs does not tie one to the card."""
    gfx_target_version: int = 0
    unique_id: int = 0

    @property
    def is_dcu(self) -> bool:
        """Return whether the card is Hygon's."""
        return self.vendor == HYGON


def cards(host: Host) -> list[Card]:
    """Return KFD's accelerators, of any vendor since each takes a number, or if none is a DCU, the DCUs on PCI."""
    known = _from_kfd(host)
    if any(card.is_dcu for card in known):
        return known
    return _from_pci(host)


def granted(host: Host, found: list[Card]) -> list[Card]:
    """Return the cards whose render node opens. In a container sysfs shows every card, and HIP numbers only these."""
    if all(card.render_node for card in found):
        return [card for card in found if host.can_open(card.render_node)]
    # Which node is whose cannot be told, so it is all of them or none.
    opened = [name for name in host.names("/dev/dri", "renderD*") if host.can_open(f"/dev/dri/{name}")]
    return found if len(opened) >= len(found) else []


def _from_pci(host: Host) -> list[Card]:
    found = []
    for function in host.pci():
        # Hygon's CPUs have the same vendor id, and the class of a DCU varies.
        if function.vendor == HYGON and function.device >> 12 in (5, 6):
            names = host.names(f"{function.path}/drm", "renderD*")
            node = f"/dev/dri/{names[0]}" if names else ""
            found.append(Card(function.address, HYGON, function.device, node))
    return found


def _from_kfd(host: Host) -> list[Card]:
    found = []
    numbers = [int(name) for name in host.names(NODES) if name.isdecimal()]
    for number in sorted(numbers):
        properties = _parse_properties(host.read(f"{NODES}/{number}/properties"))
        if properties.get("simd_count"):  # a CPU has none
            found.append(_card(properties))
    return found


def _parse_properties(text: str) -> dict[str, int]:
    properties = {}
    for line in text.splitlines():
        words = line.split()
        if len(words) == 2 and words[1].isdecimal():
            properties[words[0]] = int(words[1])
    return properties


def _pci_address(domain: int, location: int) -> str:
    bus = location >> 8
    device = (location >> 3) & 0x1F
    function = location & 7
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function}"


def _card(properties: dict[str, int]) -> Card:
    minor = properties.get("drm_render_minor")
    return Card(
        address=_pci_address(properties.get("domain", 0), properties.get("location_id", 0)),
        vendor=properties.get("vendor_id", 0),
        device_id=properties.get("device_id", 0),
        render_node=f"/dev/dri/renderD{minor}" if minor else "",
        gfx_target_version=properties.get("gfx_target_version", 0),
        unique_id=properties.get("unique_id", 0),
    )
