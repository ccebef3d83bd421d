"""Finds the installed backends that have a device on this host, for which the project is written."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from opgate.check.request import device_name
from opgate.model import DType, Status
from opgate.plugin import Host, Install, loader
from opgate.run.project.sources import Source


@dataclass(frozen=True)
class Card:
    """A backend other than the CPU."""

    backend: str
    package: str
    """The one that holds its plugin."""
    dtypes: tuple[DType, ...]
    build: Install | None


def cards_for(framework: str, sources: Sequence[Source]) -> Iterator[Card]:
    """Yield each usable backend whose device the sources name, as in `"NAME"`, `"NAME:0"` or `.NAME()`."""
    for name, entry_point in loader.installed().items():
        detection = loader.detect(name, Host())
        if detection.status is not Status.USABLE:
            continue
        card = detection.devices[0]
        device = device_name(name, framework, card)
        if device is None or device == "cpu":
            continue
        mention = re.compile(rf"""["']{re.escape(device)}(:\d+)?["']|\.{re.escape(device)}\(""", re.IGNORECASE)
        if any(mention.search(source.text) for source in sources):
            package = entry_point.dist.name if entry_point.dist else name
            yield Card(name, package, card.dtypes, loader.load(name).install(framework, card))
