"""Finds the waiver for a result or a finding, and remembers which waivers were needed."""

import datetime
from collections.abc import Iterator, Sequence

from opgate.gate.verdict import Finding, Judgement, Verdict, advisory, failing
from opgate.model import Cell, Result
from opgate.pipeline.waivers import Waiver
from opgate.results.manifest import Manifest


class Excuses:
    def __init__(self, waivers: Sequence[Waiver]) -> None:
        self._waivers, self._today = waivers, datetime.date.today()
        self._used: set[Waiver] = set()

    def waiver(self, result: Result, manifest: Manifest | None, held: bool = False) -> Waiver | None:
        """For a test that was `held` back, only a waiver with `run: false` will do."""
        # A rehearsal's cases aim at the cpu backend, whose waivers apply.
        backend = result.aim.backend if result.aim else manifest.backend if manifest else ""
        version = manifest.build.version if manifest and manifest.build else ""
        return self._select(backend, version, result.test, result.aim, held)

    def objection(
        self, kind: str, message: str, now: Judgement, cell: Cell | None, test: str = "", backend: str = ""
    ) -> Finding:
        """A finding about the change, which blocks unless a waiver selects its cell or its test."""
        backend = cell.backend if cell else backend
        build = now.backends[backend].build if backend in now.backends else None
        waiver = self._select(backend, build.version if build else "", test, cell)
        verdict, reason = (None, waiver.reason) if waiver else (Verdict.FAIL, "")
        return Finding(kind, waiver is None, message, verdict, cell=str(cell or ""), waiver=reason)

    def findings(self, full: bool) -> Iterator[Finding]:
        for waiver in self._waivers:
            if waiver.expired(self._today):
                yield failing("expired_waiver", f"the waiver for {waiver} ended on {waiver.until}; renew or remove it")
            elif full and waiver not in self._used:
                yield advisory("unused_waiver", f"the waiver for {waiver} excused nothing in this run")

    def _select(self, backend: str, version: str, test: str, aim: Cell | None, held: bool = False) -> Waiver | None:
        for waiver in self._waivers:
            applies = not waiver.expired(self._today) and not (held and waiver.run)
            if applies and waiver.applies(backend, version) and waiver.filter.selects(test, aim):
                self._used.add(waiver)
                return waiver
        return None
