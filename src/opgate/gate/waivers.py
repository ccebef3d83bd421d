"""Finds the waiver for a result or a finding, and remembers which waivers were needed."""

import datetime
from collections.abc import Sequence

from opgate.model import Cell, Result
from opgate.pipeline.waivers import Waiver
from opgate.results.manifest import Manifest


class WaiverLookup:
    """The pipeline's waivers during one judgement."""

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        today = datetime.date.today()
        self.expired = [waiver for waiver in waivers if waiver.expired(today)]
        self._current = [waiver for waiver in waivers if not waiver.expired(today)]
        self._used: set[Waiver] = set()

    def for_result(self, result: Result, manifest: Manifest | None) -> Waiver | None:
        """Return the waiver that selects a result. For a test that was kept from running, it must say `run: false`."""
        backend = manifest.spec.backend if manifest else ""
        if result.aim:  # a rehearsal's cases aim at the cpu backend, whose waivers apply
            backend = result.aim.backend
        version = manifest.platform.version if manifest else ""
        return self.find(backend, version, result.test, result.aim, result.skipped_by_waiver)

    def find(self, backend: str, version: str, test: str, aim: Cell | None, not_run: bool = False) -> Waiver | None:
        """Return the first waiver that selects a test or a cell, and count that waiver as used."""
        for waiver in self._current:
            if not_run and waiver.run:
                continue
            if waiver.applies(backend, version) and waiver.filter.selects(test, aim):
                self._used.add(waiver)
                return waiver
        return None

    def unused(self) -> list[Waiver]:
        """Return the waivers that are in force and have excused nothing so far."""
        return [waiver for waiver in self._current if waiver not in self._used]
