"""Leases on cards, shared by all runs on a host.

A lease is a lock on a file, so the kernel frees it when its last holder dies. A card belongs to one run at a time,
and that run may put several jobs on it. Waiters are served in the order in which they came, so a job that wants many
cards is not starved by jobs that want one.
"""

import contextlib
import fcntl
import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from opgate.model import Device
from opgate.pipeline.schema import Devices

# Not the temporary folder that the environment names: CI gives each job its own.
DEFAULT_FOLDER = "/tmp/opgate-leases"
POLL_SECONDS = 0.02
PATIENCE_SECONDS = 10


class NoCardError(Exception):
    """The run does not have as many fit cards as a job wants."""


@dataclass(frozen=True)
class Lease:
    devices: tuple[Device, ...]
    locks: tuple[int, ...] = ()
    """Whoever holds these descriptors keeps the lease."""


def _lock(path: Path, flags: int = os.O_CREAT) -> int | None:
    """Take the lock if it is free. Read-only, so that it works on another user's file."""
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)  # O_CREAT is refused on such a file in /tmp
    except FileNotFoundError:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | flags)
        os.fchmod(descriptor, 0o444)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


class Cards:
    """One run's view of one backend's cards."""

    def __init__(self, backend: str, devices: Sequence[Device], jobs_each: int, say: Callable[[str], None]) -> None:
        self.drained: dict[Device, str] = {}
        self._backend, self._devices, self._jobs_each, self._say = backend, tuple(devices), jobs_each, say
        self._folder = Path(os.environ.get("OPGATE_LEASES") or DEFAULT_FOLDER)
        self._locks: dict[Device, int] = {}
        self._load: Counter[Device] = Counter()
        self._changed = threading.Condition()
        self._closed = False

    @contextlib.contextmanager
    def lease(self, wanted: Devices) -> Iterator[Lease]:
        if self._devices[0].shared:
            yield Lease(self._devices)
            return
        weight = 1 if wanted == 1 else self._jobs_each  # a job on several cards has them to itself
        with self._ticket() as is_first, self._changed:
            since: float | None = time.monotonic()
            while not (devices := self._take(wanted, weight, is_first)):
                if since and not self._locks and time.monotonic() - since > PATIENCE_SECONDS:
                    self._say(f"waiting for {self._backend} cards that another run has leased in {self._folder}")
                    since = None
                self._changed.wait(POLL_SECONDS)
        try:
            yield Lease(devices, tuple(self._locks[device] for device in devices))
        finally:
            with self._changed:
                self._load.subtract(dict.fromkeys(devices, weight))
                self._drop_idle()
                self._changed.notify_all()

    def close(self) -> None:
        self._closed = True

    def _take(self, wanted: Devices, weight: int, is_first: Callable[[], bool]) -> tuple[Device, ...]:
        """All the cards that are wanted, or none."""
        if self._closed:
            raise InterruptedError
        fit = [device for device in self._devices if device not in self.drained]
        count = max(len(fit), 1) if wanted == "all" else wanted
        if count > len(fit):
            raise NoCardError(f"it needs {count} {self._backend} card(s), and {len(fit)} here are fit")
        taken: list[Device] = []
        for device in sorted(fit, key=lambda each: self._load[each]) if is_first() else ():
            if device not in self._locks and (lock := _lock(self._folder / self._name(device))) is not None:
                self._locks[device] = lock
            if device in self._locks and self._load[device] + weight <= self._jobs_each:
                taken.append(device)
            if len(taken) == count:
                self._load.update(dict.fromkeys(taken, weight))
                return tuple(sorted(taken, key=fit.index))
        self._drop_idle()
        return ()

    def _drop_idle(self) -> None:
        # Closed and never unlocked: a job's process that is still dying must keep its card.
        for device in [each for each in self._locks if not self._load[each]]:
            os.close(self._locks.pop(device))

    def _name(self, device: Device) -> str:
        return quote(f"{self._backend}-{device.identity}", safe="")

    @contextlib.contextmanager
    def _ticket(self) -> Iterator[Callable[[], bool]]:
        """Stand in the queue. A ticket is locked while its owner lives, and names the cards that it could use."""
        queue = self._folder / "queue"
        for folder in (self._folder, queue):
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
                folder.chmod(0o1777)
        names = {self._name(device) for device in self._devices}
        ticket = queue / f"{time.time_ns():020}-{uuid.uuid4().hex}"

        def blocks(other: Path) -> bool:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                if (lock := _lock(other, flags=0)) is None:
                    return not names.isdisjoint(other.read_text().split())
                os.close(lock)
                other.unlink()
            return False

        with ticket.with_name(f"draft-{ticket.name}").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            os.fchmod(file.fileno(), 0o444)
            print(*names, file=file, flush=True)
            Path(file.name).rename(ticket)
            try:
                yield lambda: not any(blocks(other) for other in queue.iterdir() if other.name < ticket.name)
            finally:
                ticket.unlink(missing_ok=True)
