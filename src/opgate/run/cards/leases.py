"""Leases on cards, shared by all runs on a host.

A lease is a lock on a file, so the kernel frees it when its last holder dies. A card belongs to one run at a time,
and that run may put several jobs on it. Waiters are served in the order in which they came, so a job that wants many
cards is not starved by jobs that want one.
"""

import contextlib
import fcntl
import logging
import os
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from opgate.document.types import Devices
from opgate.model import Device
from opgate.run.cards.residents import Resident, Residents

# Not the temporary folder that the environment names: CI gives each job its own.
DEFAULT_FOLDER = "/tmp/opgate-leases"
POLL_SECONDS = 0.02
PATIENCE_SECONDS = 10
STAY_SECONDS = 5
"""For a process to wait on a card for its next job."""

Groups = Callable[[int], Sequence[Sequence[Device]]]
"""Gives the groups of cards in each of which so many work together."""

log = logging.getLogger(__name__)


class NoCardError(Exception):
    """The run does not have as many fit cards as a job wants."""


@dataclass(frozen=True)
class Lease:
    """The cards that a job may use."""

    devices: tuple[Device, ...]
    locks: tuple[int, ...] = ()
    """Whoever holds these descriptors keeps the lease."""
    resident: Resident | None = None
    """A process that an earlier job has left on the cards. The job must end it, or have it kept again."""

    @property
    def name(self) -> str:
        """Return the cards as results name them, `HOST:ID,ID`, or nothing for a device that all jobs share."""
        if self.devices[0].shared:
            return ""
        return f"{os.uname().nodename}:{','.join(device.identity for device in self.devices)}"

    @staticmethod
    def includes(name: str, device: Device) -> bool:
        """Return whether the lease of this name had a card of this host."""
        host, _, identities = name.partition(":")
        return host == os.uname().nodename and device.identity in identities.split(",")


def _try_lock(path: Path, flags: int = os.O_CREAT) -> int | None:
    """Lock a file and return the descriptor, or None if the file is already locked.

    The file is opened read-only, so that another user's file can be locked too.
    """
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


@dataclass(frozen=True)
class _Ticket:
    """A place in the host's queue: a file that is locked while its owner lives, and names the cards it could use."""

    path: Path
    cards: set[str]

    def ahead(self) -> list[Path]:
        """Return the earlier tickets that are waiting for any of this ticket's cards."""
        earlier = [other for other in self.path.parent.iterdir() if other.name < self.path.name]
        return list(filter(self._competes_with, earlier))

    def _competes_with(self, other: Path) -> bool:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            lock = _try_lock(other, flags=0)
            if lock is None:
                return not self.cards.isdisjoint(other.read_text().split())
            # Nobody held the lock, so the ticket's owner has died.
            os.close(lock)
            other.unlink()
        return False


@contextlib.contextmanager
def _queued(lease_folder: Path, cards: set[str], owner: str) -> Iterator[_Ticket]:
    """Hold a place in the host's queue for the named cards until the block ends."""
    queue = lease_folder / "queue"
    for folder in (lease_folder, queue):
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            folder.chmod(0o1777)
    path = queue / f"{time.time_ns():020}-{uuid.uuid4().hex}-{owner}"
    # A draft's name sorts after every ticket's, so no waiter sees the ticket before it is locked and filled in.
    draft = queue / f"draft-{path.name}"
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        os.fchmod(file.fileno(), 0o444)
        print(*cards, file=file, flush=True)
        draft.rename(path)
        try:
            yield _Ticket(path, cards)
        finally:
            path.unlink(missing_ok=True)


class Cards:
    """One run's view of one backend's cards."""

    def __init__(self, backend: str, devices: Sequence[Device], jobs_each: int, groups: Groups | None = None) -> None:
        self._groups = groups
        self.drained: dict[Device, str] = {}
        self._backend = backend
        self._devices = tuple(devices)
        self._jobs_each = jobs_each
        self._folder = Path(os.environ.get("OPGATE_LEASES") or DEFAULT_FOLDER)
        self._locks: dict[Device, int] = {}
        self._load: Counter[Device] = Counter()
        self._changed = threading.Condition()
        self._closed = False
        self._id = uuid.uuid4().hex
        self._residents = Residents()

    @contextlib.contextmanager
    def lease(self, wanted: Devices, avoid: Collection[Device] = (), kind: Hashable = None) -> Iterator[Lease]:
        """Wait for cards, and hold them until the block ends. Those in `avoid` serve only if the rest are too few.

        The lease comes with a process that was kept on its cards for this `kind` of job, if there is one.
        """
        if self._devices[0].shared:
            yield Lease(self._devices, resident=self._take_resident(self._devices, kind))
            return
        weight = 1 if wanted == 1 else self._jobs_each  # a job on several cards has them to itself
        devices = self._acquire(wanted, weight, avoid)
        try:
            yield Lease(devices, tuple(self._locks[device] for device in devices), self._take_resident(devices, kind))
        finally:
            self._release(devices, weight)

    def keep(self, lease: Lease, kind: Hashable, resident: Resident) -> None:
        """Let a process wait on leased cards for another job of its kind, until anything else wants the cards."""
        timer = threading.Timer(STAY_SECONDS, self._end_residents, [lease.devices])
        timer.daemon = True
        with self._changed:
            self._residents.add(resident, lease.devices, kind, timer)
        if self._closed:
            self._end_residents(lease.devices)
        elif lease.locks:
            timer.start()

    def close(self) -> None:
        """Make every job that is waiting for cards, or asks for cards later, raise InterruptedError."""
        self._closed = True
        self._end_residents(self._devices)

    def _take_resident(self, devices: tuple[Device, ...], kind: Hashable) -> Resident | None:
        with self._changed:
            return self._residents.take(devices, kind)

    def _end_residents(self, devices: Collection[Device]) -> None:
        with self._changed:
            self._residents.end(devices)
            self._drop_idle_locks()

    def _acquire(self, wanted: Devices, weight: int, avoid: Collection[Device]) -> tuple[Device, ...]:
        cards = {self._lock_name(device) for device in self._devices}
        with _queued(self._folder, cards, self._id) as ticket, self._changed:
            started = time.monotonic()
            has_told_user = False
            while True:
                devices = self._try_acquire(wanted, weight, avoid, ticket)
                if devices:
                    return devices
                is_long_wait = time.monotonic() - started > PATIENCE_SECONDS
                if is_long_wait and not self._locks and not has_told_user:
                    log.info("waiting for %s cards that another run has leased in %s", self._backend, self._folder)
                    has_told_user = True
                self._changed.wait(POLL_SECONDS)

    def _try_acquire(
        self, wanted: Devices, weight: int, avoid: Collection[Device], ticket: _Ticket
    ) -> tuple[Device, ...]:
        """Take and return all the cards that are wanted, or none."""
        if self._closed:
            raise InterruptedError
        fit = [device for device in self._devices if device not in self.drained]
        count = max(len(fit), 1) if wanted == "all" else wanted
        if count > len(fit):
            raise NoCardError(f"it needs {count} {self._backend} card(s), and {len(fit)} here are fit")
        groups = [fit] if wanted == "all" else self._fit_groups(count)
        if not groups:
            raise NoCardError(f"it needs {count} {self._backend} cards that work together, and no such set here is fit")
        narrowed = [[device for device in group if device not in avoid] for group in groups]
        groups = [group for group in narrowed if len(group) >= count] or groups

        ahead = ticket.ahead()
        if any(not other.name.endswith(self._id) for other in ahead):  # it is another run's turn
            self._residents.end(self._devices)
        if not ahead:
            for group in groups:
                taken = self._free_cards(group, count, weight)
                if taken:
                    self._load.update(dict.fromkeys(taken, weight))
                    self._drop_idle_locks()  # those of a group that had too few
                    return taken
        self._drop_idle_locks()
        return ()

    def _fit_groups(self, count: int) -> list[list[Device]]:
        """Return the fit cards of each group that still has enough of them."""
        groups = self._groups(count) if self._groups else [self._devices]
        fit_groups = [[device for device in group if device not in self.drained] for group in groups]
        return [group for group in fit_groups if len(group) >= count]

    def _free_cards(self, group: list[Device], count: int, weight: int) -> tuple[Device, ...]:
        """Lock and return `count` cards of a group that have room for a job, or none."""
        taken: list[Device] = []
        least_loaded_first = sorted(group, key=lambda device: self._load[device])
        for device in least_loaded_first:
            if self._lock_card(device) and self._load[device] + weight <= self._jobs_each:
                taken.append(device)
            if len(taken) == count:
                return tuple(sorted(taken, key=group.index))
        return ()

    def _lock_card(self, device: Device) -> bool:
        """Lock a card for this run if the card is free, and return whether this run now holds the card."""
        if device in self._locks:
            return True
        lock = _try_lock(self._folder / self._lock_name(device))
        if lock is None:
            return False
        self._locks[device] = lock
        return True

    def _release(self, devices: Sequence[Device], weight: int) -> None:
        with self._changed:
            self._load.subtract(dict.fromkeys(devices, weight))
            self._drop_idle_locks()
            self._changed.notify_all()

    def _drop_idle_locks(self) -> None:
        idle = [device for device in self._locks if not self._load[device] and not self._residents.is_on(device)]
        for device in idle:
            # Closed and never unlocked: a job's process that is still dying must keep its card.
            os.close(self._locks.pop(device))

    def _lock_name(self, device: Device) -> str:
        return quote(f"{self._backend}-{device.identity}", safe="")
