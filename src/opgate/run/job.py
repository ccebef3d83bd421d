"""Runs one job to its end. A fault is charged to the test that was running, and the rest go on afresh."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from opgate.model import Job, Outcome, Result
from opgate.run import events
from opgate.run.bench import Bench
from opgate.run.leases import Lease, NoCardError
from opgate.run.secrets import redact
from opgate.run.worker import UnfitError

MAX_DETAIL = 16 << 10
MAX_LINE = 500


def _shorten(text: str) -> str:
    # Long lines are cut first: a few C++ template names would push the rest of a stack out.
    return "\n".join(line[:MAX_LINE] for line in text.splitlines())[-MAX_DETAIL:]


class JobRun:
    def __init__(self, bench: Bench, job: Job, request: Mapping[str, Any], record: Callable[[Result], None]) -> None:
        self._bench, self._job, self._request, self._record = bench, job, request, record
        self._suite = bench.pipeline.suite(job.suite)
        self._env = bench.variant_env(job.variant)
        self._suffix = f"@{job.variant}" if job.variant else ""
        self._remaining = {test.removesuffix(self._suffix): aim for test, aim in job.tests.items()}
        self._moved: dict[str, Result] = {}
        """The faults of tests that were running when their card went bad. Each gets one more try."""
        self._trouble = ""

    def run(self) -> str | None:
        """Record each result as it comes. If tests are left without one, say why."""
        bench = self._bench
        # Without a way to confine a job to one card, it could touch any.
        wanted = self._suite.devices if bench.hooks.pin(bench.detection.devices) else "all"
        while self._remaining:
            before, self._trouble = len(self._remaining), ""
            try:
                with bench.cards.lease(wanted) as lease:
                    fault = self._attempt(lease)
                    drained = bool(fault or self._trouble) and self._drain(lease)
            except NoCardError as error:
                for fault in [each for test, each in self._moved.items() if test in self._remaining]:
                    self._finish(fault)
                return f"{self._job.id}: {error}"
            if fault and drained and fault.test not in self._moved:
                self._moved[fault.test] = fault
            elif fault:
                self._finish(fault)
            elif len(self._remaining) == before and not drained:
                return self._redact(f"{self._job.id} {self._trouble}")
        return None

    def _attempt(self, lease: Lease) -> Result | None:
        """Run what remains in one process, until that ends or cannot be trusted. Give the fault that stopped it."""
        request = {**self._request, "tests": list(self._remaining), "cards": len(lease.devices)}
        running: str | None = None
        with self._bench.worker(lease.devices, self._env).fork(request, lease.locks) as fork:
            try:
                for event in fork.watch(self._suite.timeout):
                    if isinstance(event, events.Started):
                        running, since = event.test, time.monotonic()
                    elif isinstance(event, events.Finished):
                        if self._is_device_error(event.result):
                            return event.result
                        running = None
                        self._finish(event.result)
            except UnfitError as error:
                self._trouble = f"cannot run: {error}"
                return None
            if fork.stuck and not lease.devices[0].shared:
                self._bench.cards.drained |= dict.fromkeys(lease.devices, "a process on it cannot be killed")
            if running is not None:
                message, seconds = f"the test's process {fork.ending()}", time.monotonic() - since
                return Result(running, Outcome.ERROR, seconds, message, fork.output(), self._remaining[running])
            if self._remaining:
                self._trouble = f"{fork.ending()} before its tests ran: {fork.last_words()}"
        return None

    def _is_device_error(self, result: Result) -> bool:
        patterns = self._bench.runner.device_errors if result.failed else ()
        return any(re.search(pattern, f"{result.message}\n{result.detail}") for pattern in patterns)

    def _drain(self, lease: Lease) -> bool:
        """Check the cards after a fault. True if one of them is unfit."""
        bench = self._bench
        for device in lease.devices:
            if not device.shared and not (health := bench.hooks.health(bench.host(), device)).fit:
                bench.cards.drained.setdefault(device, self._redact(health.reason))
        return any(device in bench.cards.drained for device in lease.devices)

    def _finish(self, result: Result) -> None:
        del self._remaining[result.test]
        notes = {**result.notes, **({"variant": self._job.variant} if self._job.variant else {})}
        if result.test in self._moved and not result.failed:
            notes["flaky"] = self._redact(f"on a card that was then drained, {self._moved[result.test].message}")
        message, detail = self._redact(result.message), _shorten(self._redact(result.detail))
        self._record(replace(result, test=result.test + self._suffix, message=message, detail=detail, notes=notes))

    def _redact(self, text: str) -> str:
        return redact(text, self._bench.host(self._env).env) if text else text
