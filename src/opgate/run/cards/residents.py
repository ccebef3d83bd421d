"""The processes that wait on cards for their next job. A card stays locked for this run while one waits on it."""

import threading
from collections.abc import Collection, Hashable
from dataclasses import dataclass
from typing import Protocol

from opgate.model import Device


class Resident(Protocol):
    """A process that has started a device's runtime."""

    def end(self) -> None:
        """End the process, and wait until it has gone."""


@dataclass(frozen=True)
class _Stay:
    resident: Resident
    devices: tuple[Device, ...]
    kind: Hashable
    timer: threading.Timer


class Residents:
    """The waiting processes of one backend. The caller holds a lock."""

    def __init__(self) -> None:
        self._stays: list[_Stay] = []

    def is_on(self, device: Device) -> bool:
        """Return whether a process waits on a card."""
        return any(device in stay.devices for stay in self._stays)

    def add(self, resident: Resident, devices: tuple[Device, ...], kind: Hashable, timer: threading.Timer) -> None:
        """Keep a process for a job of one kind. The timer is cancelled when the process stops waiting."""
        self._stays.append(_Stay(resident, devices, kind, timer))

    def take(self, devices: tuple[Device, ...], kind: Hashable) -> Resident | None:
        """Return a process for a job. If there is none, clear the cards for the process that the job will start."""
        for stay in self._stays:
            if (stay.devices, stay.kind) == (devices, kind):
                return self._remove(stay)
        self.end(devices)
        return None

    def end(self, devices: Collection[Device]) -> None:
        """End the processes that wait on any of these cards."""
        for stay in list(self._stays):
            if any(device in devices for device in stay.devices):
                self._remove(stay).end()

    def _remove(self, stay: _Stay) -> Resident:
        self._stays.remove(stay)
        stay.timer.cancel()
        return stay.resident
