"""Runs a catalog op or a pytest file to its end. A fault is charged to the running test, and the rest go on afresh."""

import re
import time
from collections import Counter
from dataclasses import replace
from typing import Any

from opgate.model import Cell, Outcome, Result
from opgate.run import events
from opgate.run.job import JobRun
from opgate.run.leases import Lease, NoCardError
from opgate.run.requests import catalog_job, pytest_job
from opgate.run.worker import Fork, UnfitError

MAX_LOST_PROBES = 25
"""For one file. After that many corrupted runs have cost a process, the rest of its kernels stay `reached`."""


class Forked:
    def __init__(self, run: JobRun, only: str | None = None) -> None:
        """`only` names the one test of a retry."""
        self._run, self._only = run, only
        self._done = set(run.results())
        self._moved: dict[str, Result] = {}
        """The faults of tests that were running when their card went bad. Each gets one more try."""
        self._probes: Counter[tuple[str, Cell]] = Counter()
        """Each is tried until it has counted 2: once if it ends, and twice if its process turns out damaged."""
        self._lost_probes = 0
        self._ended = self._stuck = False
        self._trouble = ""

    def run(self) -> str | None:
        """Record each result as it comes. If the job cannot reach its end, say why."""
        run = self._run
        if run.job.open and run.held_whole():
            return None
        while not self._ended:
            before, self._trouble = (len(self._done), self._lost_probes), ""
            try:
                with run.bench.lease(run.devices) as lease:
                    fault = self._attempt(lease)
                    drained = not self._ended and run.bench.drain_unfit(lease, self._stuck)
            except NoCardError as error:
                for fault in [each for test, each in self._moved.items() if test not in self._done]:
                    self._finish(fault)
                return f"{run.job.id}: {error}"
            if fault and drained and fault.test not in self._moved:
                self._moved[fault.test] = fault
            elif fault and fault.test == run.job.stand_in:  # the file itself, before it had any tests
                self._finish(fault)
                return None
            elif fault:
                self._finish(fault)
            elif not (self._ended or drained) and before == (len(self._done), self._lost_probes):
                return run.redact(f"{run.job.id} {self._trouble}")
        return None

    def _request(self) -> dict[str, Any]:
        run = self._run
        if not run.job.open:
            tests = [test for test in run.planned() if test not in self._done and self._only in (None, test)]
            return catalog_job(run, tests)
        tried = [pair for pair, count in self._probes.items() if count >= 2]
        return pytest_job(run, self._done, self._only, tried, self._lost_probes < MAX_LOST_PROBES)

    def _attempt(self, lease: Lease) -> Result | None:
        """Run what remains in one process, until that ends or cannot be trusted. Give the fault that stopped it."""
        run = self._run
        worker = run.bench.worker(run.job.suite, lease.devices, run.job.variant)
        with worker.fork({**self._request(), "cards": len(lease.devices)}, lease.locks) as fork:
            try:
                return self._follow(fork)
            except UnfitError as error:
                self._trouble = f"cannot run: {error}"
                return None
            finally:
                self._stuck = fork.stuck

    def _follow(self, fork: Fork) -> Result | None:
        running, since, probe = None, time.monotonic(), None
        for event in fork.watch(self._run.timeout):
            if isinstance(event, events.Started):
                running, since = event.test, time.monotonic()
            elif isinstance(event, events.Collected):
                running = None
                self._run.collect(event.tests)
            elif isinstance(event, events.Finished):
                if self._is_device_error(event.result):
                    return event.result
                running = None if running == event.result.test else running
                self._finish(event.result)
            elif isinstance(event, events.Probing):
                probe = event.test, event.cell
            elif isinstance(event, events.Probed) and probe:
                self._probes[probe] = 2
                self._note_probe(*probe, event.finding)
                probe = None
            elif isinstance(event, events.Done):
                self._ended = True
        if running is not None:
            message, seconds = f"the test's process {fork.ending()}", time.monotonic() - since
            return Result(running, Outcome.ERROR, seconds, message, fork.output(), self._run.planned().get(running))
        if probe:  # a corrupted run is never a result, however it ends
            self._probes[probe] += 1 if fork.code == 0 else 2
            self._lost_probes += 1
        self._trouble = f"{fork.ending()} outside any test: {fork.last_words()}"
        return None

    def _is_device_error(self, result: Result) -> bool:
        patterns = self._run.bench.runner.device_errors if result.failed else ()
        return any(re.search(pattern, f"{result.message}\n{result.detail}") for pattern in patterns)

    def _finish(self, result: Result) -> None:
        self._done.add(result.test)
        if self._run.job.open and result.test == self._run.job.stand_in:
            self._run.collect({result.test: None})
        if result.test in self._moved and not result.failed:
            note = f"on a card that was then drained, {self._moved[result.test].message}"
            result = replace(result, proves=(), notes={**result.notes, "flaky": note})
        self._run.record(result)

    def _note_probe(self, test: str, cell: Cell, finding: str) -> None:
        result = self._run.result(test)
        if finding == "proven" and "flaky" not in result.notes:
            self._run.record(
                replace(result, proves=(*result.proves, cell), notes={**result.notes, "method": "corruption"})
            )
        elif finding == "survived":
            survived = f"{result.notes.get('survived', '')} {cell}".strip()
            self._run.record(replace(result, notes={**result.notes, "survived": survived}))
