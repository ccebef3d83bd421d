"""Reads the JSON of hy-smi, which DCU hosts also call rocm-smi."""

import json
import re
from dataclasses import dataclass
from typing import Any

from opgate.plugin import Host, ToolError

MEMORY = "vram Total Memory (MiB)"


@dataclass(frozen=True)
class Row:
    """What hy-smi says about a card. The address is empty if the tool gives none."""

    model: str
    memory_mib: int | None
    address: str


def rows(host: Host) -> list[Row]:
    """Run hy-smi, and return a row for each DCU."""
    options = ("--showproductname", "--showmeminfo", "vram", "--showbus", "--json")
    return parse(host.run(["hy-smi", "rocm-smi"], *options, folders=["/opt/hyhal/bin", "/opt/dtk/bin"]))


def parse(output: str) -> list[Row]:
    """Return a row for each DCU in hy-smi's output, in the order of the tool's numbers."""
    cards = {}
    for key, card in _document(output).items():
        if re.fullmatch(r"card\d+", key):
            cards[int(key.removeprefix("card"))] = card
    found = []
    for number in sorted(cards):
        if _is_dcu(cards[number]):
            found.append(_row(cards[number]))
    if not found:
        raise ToolError.rubbish("hy-smi", output)
    return found


def _document(output: str) -> dict[str, Any]:
    """Return the JSON object among whatever banners and warnings surround it."""
    for start in re.finditer(r'\{\s*"', output):
        try:
            document, _ = json.JSONDecoder().raw_decode(output, start.start())
            return dict(document)
        except ValueError:
            continue
    return {}


def _is_dcu(card: Any) -> bool:
    # AMD's tool has the same name and layout, and counts memory in bytes. No vendor string says "Hygon".
    if not isinstance(card, dict):
        return False
    return MEMORY in card or bool(re.search("Haiguang|C-3000", str(card.get("Card Vendor"))))


def _row(card: dict[str, Any]) -> Row:
    memory = str(card.get(MEMORY))
    address = re.search(r"[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.\d", str(card.get("PCI Bus")).lower())
    model = str(card.get("Card Series") or "").strip()
    return Row(
        model=model or "unknown",
        memory_mib=int(memory) if memory.isdecimal() else None,
        address=address[0] if address else "",
    )
