"""What a backend finds on a host."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from opgate.model.cell import DType
from opgate.model.word import Word


@dataclass(frozen=True)
class Device:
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
        return self.id or str(self.index)


@dataclass(frozen=True)
class Health:
    fit: bool
    reason: str = ""


class Status(Word):
    USABLE = "usable"
    UNUSABLE = "unusable"
    ABSENT = "absent"


@dataclass(frozen=True)
class Detection:
    status: Status
    reason: str = ""
    devices: tuple[Device, ...] = ()

    @classmethod
    def usable(cls, devices: Iterable[Device], note: str = "") -> Detection:
        found = tuple(devices)
        return cls(Status.USABLE, note, found) if found else cls.unusable(note or "the plugin listed no device")

    @classmethod
    def unusable(cls, reason: str) -> Detection:
        """The hardware is there, and this process cannot use it."""
        return cls(Status.UNUSABLE, reason)

    @classmethod
    def absent(cls, reason: str) -> Detection:
        """There is no such hardware. The reason says what was looked for."""
        return cls(Status.ABSENT, reason)
