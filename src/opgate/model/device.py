"""What a backend finds on a host."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from opgate.model.cell import DType
from opgate.model.enums import StrEnum


@dataclass(frozen=True)
class Device:
    """A card, or the host's CPU."""

    index: int
    model: str
    arch: str
    memory_mib: int | None
    dtypes: tuple[DType, ...]
    capabilities: dict[str, int | str] = field(default_factory=dict, hash=False)
    id: str = ""
    """Names the card for every process on the host, whatever it is allowed to see: a UUID, say. By default the
    index does. Leases are taken on it."""
    shared: bool = False
    """Any number of jobs may use it at once, as with a CPU, so it is never leased."""

    @property
    def identity(self) -> str:
        """Return the name under which the card is leased and reported."""
        return self.id or str(self.index)


@dataclass(frozen=True)
class Health:
    """Whether a card can still be used after a fault."""

    fit: bool
    reason: str = ""


class Status(StrEnum):
    """Whether a backend can be used on a host."""

    USABLE = "usable"
    UNUSABLE = "unusable"
    ABSENT = "absent"


@dataclass(frozen=True)
class Detection:
    """The devices that a backend found on a host, or the reason why it found none."""

    status: Status
    reason: str = ""
    devices: tuple[Device, ...] = ()

    @classmethod
    def usable(cls, devices: Iterable[Device], note: str = "") -> Detection:
        """Say that these devices can be used. With no device, the backend is unusable."""
        found = tuple(devices)
        if not found:
            return cls.unusable(note or "the plugin listed no device")
        return cls(Status.USABLE, note, found)

    @classmethod
    def unusable(cls, reason: str) -> Detection:
        """Say that the hardware is there, and that this process cannot use it."""
        return cls(Status.UNUSABLE, reason)

    @classmethod
    def absent(cls, reason: str) -> Detection:
        """Say that there is no such hardware. The reason says what was looked for."""
        return cls(Status.ABSENT, reason)
