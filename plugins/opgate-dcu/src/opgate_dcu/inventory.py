"""Joins the kernel's cards with the tool's rows."""

from dataclasses import dataclass

from opgate.plugin import Host, ToolError
from opgate_dcu import smi, topology
from opgate_dcu.topology import Card


@dataclass(frozen=True)
class Slot:
    """A card under the number that HIP gives it when no mask is set."""

    number: int
    card: Card
    row: smi.Row | None
    """None for another vendor's card, and for a DCU that the tool has lost."""


def obstacle(host: Host, cards: list[Card]) -> str | None:
    """Return what keeps this process from every DCU, or None if nothing does."""
    access = "pass it to the container, and join the video group"
    if not host.can_open("/dev/kfd"):
        return f"/dev/kfd does not open read-write; load the driver, {access}"
    if not any(card.is_dcu for card in topology.granted(host, cards)):
        return f"no DCU's render node in /dev/dri is known to open read-write; {access}"
    if not host.path("/opt/hyhal").is_dir():
        return "/opt/hyhal, the driver's user space, is missing; mount it from the host"
    return None


def slots(host: Host, cards: list[Card]) -> list[Slot]:
    """Return the cards that this process was granted, each with its HIP number and its row in hy-smi."""
    granted = topology.granted(host, cards)
    rows = smi.rows(host)
    if all(row.address for row in rows):
        by_address = {row.address: row for row in rows}
    else:
        by_address = _pair_by_order(rows, cards, granted)
    return [Slot(number, card, by_address.get(card.address)) for number, card in enumerate(granted)]


def _pair_by_order(rows: list[smi.Row], cards: list[Card], granted: list[Card]) -> dict[str, smi.Row]:
    """Give each row an address by its position. In a container the tool lists the granted cards, or all."""
    for listed in (granted, cards):
        addresses = [card.address for card in listed if card.is_dcu]
        if len(addresses) == len(rows):
            return dict(zip(addresses, rows, strict=True))
    raise ToolError(f"hy-smi lists {len(rows)} card(s) with no address, and the kernel shows {len(addresses)}")
