"""Runs a job's tests to their end. A fault is charged to the running test, and the rest go on in a fresh process."""

import logging
import re
import time
from collections.abc import Callable
from dataclasses import replace

from opgate.model import Cell, Job, Outcome, Result, protocol
from opgate.model.protocol import Probe, ProofPlan
from opgate.model.result import timestamp
from opgate.run.backend import BackendRuntime
from opgate.run.leases import Lease, NoCardError
from opgate.run.process import JobProcess, UnfitError
from opgate.run.proof import ProofState
from opgate.run.recorder import JobRecorder
from opgate.suites.base import UnfinishedJobError

log = logging.getLogger(__name__)


class IsolatedTests:
    """Starts processes for one job until every test has a result."""

    def __init__(
        self,
        runtime: BackendRuntime,
        job: Job,
        recorder: JobRecorder,
        request: Callable[[ProofPlan], protocol.Request],
        cells_to_prove: frozenset[Cell],
    ) -> None:
        self._runtime = runtime
        self._job = job
        self._recorder = recorder
        self._request = request
        self._suite = runtime.pipeline.suite(job.suite)
        self._limits = self._suite.limits(job)
        self._proof = ProofState(recorder, cells_to_prove)
        self._done = set(recorder.results())
        self._first_tries: dict[str, Result] = {}
        """The failures of tests that were running when their card went bad. Each such test gets one more try."""
        self._ended = False
        self._process_is_stuck = False
        self._trouble = ""
        """Why the last process ended outside any test."""

    def run(self) -> None:
        """Record each result as it comes. Raise `UnfinishedJobError` if a process gets no further than the last."""
        hardware = self._runtime.hardware
        while not self._ended:
            steps_before = self._steps_done()
            try:
                with hardware.lease(self._limits.devices) as lease:
                    fault = self._run_process(lease)
                    drained = not self._ended and hardware.drain_unfit(lease, self._process_is_stuck)
            except NoCardError:
                self._record_first_tries()
                raise
            if fault and drained and fault.test not in self._first_tries:
                self._first_tries[fault.test] = fault
            elif fault:
                self._finish(fault)
                if fault.test == self._job.stand_in:  # the file itself failed, before it had any tests
                    return
            elif not self._ended and not drained and self._steps_done() == steps_before:
                raise UnfinishedJobError(f"{self._job.id} {self._trouble}")

    def _steps_done(self) -> int:
        return len(self._done) + self._proof.lost

    def _record_first_tries(self) -> None:
        for test in self._first_tries.keys() - self._done:
            self._finish(self._first_tries.pop(test))

    def _run_process(self, lease: Lease) -> Result | None:
        """Run what remains in one process, until that ends or cannot be trusted. Return the fault that stopped it."""
        worker = self._runtime.worker(self._suite, lease.devices, self._job.variant)
        assignment = protocol.Assignment(self._request(self._proof.plan()), len(lease.devices))
        log.debug("a process for %s starts on %s", self._job.id, lease.name or "the shared device")
        with worker.fork(assignment, lease.locks) as process:
            try:
                fault = self._follow(process, lease.name)
            except UnfitError as error:
                self._trouble = f"cannot run: {error}"
                return None
            finally:
                self._process_is_stuck = process.stuck
        if fault is None:
            return None
        log.debug("%s stopped the process of %s: %s", fault.test, self._job.id, fault.fault)
        return replace(fault, card=lease.name, time=timestamp())

    def _follow(self, process: JobProcess, card: str) -> Result | None:
        running: str | None = None
        probe: Probe | None = None
        started = time.monotonic()
        for event in process.events(self._limits.timeout):
            match event:
                case protocol.TestStarted(test):
                    running = test
                    started = time.monotonic()
                case protocol.Collected(tests):
                    running = None
                    self._recorder.collect(tests)
                case protocol.TestFinished(result):
                    if self._is_device_error(result):
                        return result
                    if result.test == running:
                        running = None
                    self._finish(result, card)
                case protocol.ProbeStarted():
                    probe = event.probe
                case protocol.ProbeFinished(outcome) if probe:
                    self._proof.finish(probe, outcome)
                    probe = None
                case protocol.Done():
                    self._ended = True
        if running is not None:
            return Result(
                running,
                Outcome.ERROR,
                seconds=time.monotonic() - started,
                message=f"the test's process {process.ending()}",
                detail=process.output(),
                aim=self._recorder.planned().get(running),
                failure=process.failure(),
            )
        if probe:  # a corrupted run is never a result, however it ends
            self._proof.lose(probe, process_was_damaged=process.code == 0)
        elif process.unreadable:  # it may have been a result, so going on could lose a failure
            raise UnfinishedJobError(f"{self._job.id} {process.ending()}")
        self._trouble = f"{process.ending()} outside any test: {process.last_line()}"
        return None

    def _is_device_error(self, result: Result) -> bool:
        if not result.failed:
            return False
        text = f"{result.message}\n{result.detail}"
        return any(re.search(pattern, text) for pattern in self._runtime.runner.device_errors)

    def _finish(self, result: Result, card: str = "") -> None:
        self._done.add(result.test)
        if self._job.open and result.test == self._job.stand_in:
            self._recorder.collect({result.test: None})
        first_try = self._first_tries.get(result.test)
        if first_try:
            result = replace(result, attempts=first_try.as_attempts(drained=True))
            if not result.failed:
                flaky = f"on a card that was then drained, {first_try.message}"
                result = replace(result, evidence=replace(result.evidence, proves=(), flaky=flaky))
        self._recorder.record(result, card)
