"""One backend's devices on this host: which there are, which a job may use, and which have gone bad.

After a crash, a hang or a device error, the plugin checks the card. A card that hangs is drained even if the vendor's
tool calls it healthy: when three jobs in a row time out on it, or when it has had two timeouts and the second test then
ends on another card.
"""

import logging
import threading
from collections import Counter
from collections.abc import Collection, Hashable
from contextlib import AbstractContextManager
from functools import cache, cached_property, partial

from opgate.document.types import Devices, Name
from opgate.model import Detection, Device, Health
from opgate.model.secrets import redact
from opgate.pipeline.schema import BackendConfig
from opgate.plan.devices import detect, host_of
from opgate.plugin import loader
from opgate.run.cards.leases import Cards, Lease

MAX_JOBS_WITHOUT_ANSWER = 3

log = logging.getLogger(__name__)


class Hardware:
    """Detects a backend's devices once, leases them to jobs, and drains those that are unfit."""

    def __init__(self, backend: str, config: BackendConfig, card: int | None = None) -> None:
        """With `card`, only the device at that position is used."""
        self._card = card
        self._backend = backend
        self._config = config
        self._under_variant: dict[str, tuple[Device, ...]] = {}
        self._cards: Cards | None = None
        self._timeouts: Counter[Device] = Counter()
        self._jobs_without_answer: dict[Device, set[str]] = {}
        """The jobs that have timed out on each card since a test last ended on it."""
        self._lock = threading.Lock()

    @cached_property
    def detection(self) -> Detection:
        """Return what the plugin finds on this host."""
        found = detect(self._backend, self._config)
        if self._card is not None and found.devices:
            chosen = found.devices[self._card : self._card + 1]
            found = Detection.usable(chosen, "" if chosen else f"{self._backend} has {len(found.devices)} device(s)")
        log.debug("%s is %s, with %d device(s) %s", self._backend, found.status, len(found.devices), found.reason)
        return found

    @property
    def devices(self) -> tuple[Device, ...]:
        """Return the usable devices."""
        return self.detection.devices

    @property
    def cards(self) -> Cards:
        """Return this run's view of the cards."""
        with self._lock:  # two threads must not each make their own
            if self._cards is None:
                groups = cache(partial(loader.load(self._backend).groups, self.devices))
                self._cards = Cards(self._backend, self.devices, self._config.jobs_per_device, groups)
            return self._cards

    def variant_env(self, variant: str) -> dict[str, str]:
        """Return the variables that a variant sets. The empty name stands for no variant."""
        return self._config.variants[Name(variant)].env if variant else {}

    def devices_under(self, variant: str) -> tuple[Device, ...]:
        """Return the devices as they are in a variant, whose environment may change what a device can do."""
        if not variant:
            return self.devices
        if variant not in self._under_variant:
            host = host_of(self._config, self.variant_env(variant))
            self._under_variant[variant] = loader.detect(self._backend, host).devices
        return self._under_variant[variant]

    def lease(
        self, wanted: Devices, avoid: Collection[str] = (), kind: Hashable = None
    ) -> AbstractContextManager[Lease]:
        """Wait for cards, and hold them until the block ends. `avoid` has names of leases whose cards come last."""
        can_confine = loader.load(self._backend).pin(self.devices)
        # Without a way to confine a job to its cards, the job could touch any.
        return self.cards.lease(wanted if can_confine else "all", self._named(avoid), kind)

    def note_answer(self, lease: Lease) -> None:
        """Note that a test or a command has ended by itself on some cards."""
        for device in lease.devices:
            self._jobs_without_answer.pop(device, None)

    def note_timeout(self, lease: Lease, job: str) -> bool:
        """Note a timeout, and return whether its card is suspect: it has had another, and a second card can tell."""
        device, *others = lease.devices
        if others or device.shared:
            return False
        self._timeouts[device] += 1
        jobs = self._jobs_without_answer.setdefault(device, set())
        jobs.add(job)
        if len(jobs) >= MAX_JOBS_WITHOUT_ANSWER:
            self._drain(device, f"{len(jobs)} jobs in a row timed out on it")
        has_other_card = any(each != device and each not in self.cards.drained for each in self.devices)
        return self._timeouts[device] > 1 and has_other_card

    def drain_hanging(self, name: str) -> None:
        """Drain a suspect card, now that a test which timed out on it has ended on another."""
        for device in self._named([name]):
            if self._timeouts[device] > 1:
                self._drain(device, "tests keep timing out on it, and end on another card")

    def drain_unfit(self, lease: Lease, stuck: bool) -> bool:
        """Check the leased cards after a fault, and return whether any of them is drained."""
        for device in lease.devices:
            if device.shared:
                continue
            if stuck:
                health = Health(False, "a process on it cannot be killed")
            else:
                health = loader.load(self._backend).health(host_of(self._config), device)
            if not health.fit:
                self._drain(device, redact(health.reason))
        return any(device in self.cards.drained for device in lease.devices)

    def close(self) -> None:
        """Stop the jobs that are waiting for cards."""
        if self._cards:
            self._cards.close()

    def _drain(self, device: Device, reason: str) -> None:
        log.debug("draining %s card %s: %s", self._backend, device.index, reason)
        self.cards.drained.setdefault(device, reason)

    def _named(self, lease_names: Collection[str]) -> list[Device]:
        return [device for device in self.devices if any(Lease.includes(name, device) for name in lease_names)]
