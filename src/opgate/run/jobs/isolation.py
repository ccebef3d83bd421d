"""Runs a job's tests to their end. A fault is charged to the running test, and the rest go on in a fresh process."""

import logging
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace

from opgate.model import Cell, Job, Outcome, Result, protocol
from opgate.model.access import AccessLog
from opgate.model.device_errors import device_failure
from opgate.model.evidence import NO_EVIDENCE
from opgate.model.failure import TIMED_OUT
from opgate.model.protocol import ProofPlan
from opgate.model.result import timestamp
from opgate.results.manifest import Manifest
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.cards.leases import Lease, NoCardError
from opgate.run.jobs.damage import Doubt
from opgate.run.jobs.failure_limit import STOPPED
from opgate.run.jobs.proof import ProofState
from opgate.run.jobs.recorder import JobRecorder
from opgate.run.jobs.reuse import MAX_JOBS, Step, UsedProcess
from opgate.run.workers.crash_report import blamed, innermost_last, last_kernel
from opgate.run.workers.process import JobProcess, UnfitError
from opgate.suites.base import UnfinishedJobError

log = logging.getLogger(__name__)


class IsolatedTests:
    """Starts processes for one job until every test has a result, and then those that prove kernels."""

    def __init__(
        self,
        runtime: BackendRuntime,
        manifest: Manifest,
        job: Job,
        recorder: JobRecorder,
        request: Callable[[ProofPlan | None], protocol.Request],
        avoid: Collection[str] = (),
        access_log: AccessLog | None = None,
    ) -> None:
        """`avoid` names the cards that the job should not run on if there are others."""
        self._runtime = runtime
        self._platform = manifest.platform
        self._kind = (manifest.spec.session, job.suite, job.variant)
        """Jobs of one kind may share a process."""
        self._job = job
        self._recorder = recorder
        self._request = request
        self._avoid = set(avoid)
        self._access_log = access_log
        self._suite = runtime.pipeline.suite(job.suite)
        self._limits = self._suite.limits(job)
        self._done = set(recorder.results())
        self._first_tries: dict[str, Result] = {}
        """The failures of tests whose card was bad, or is suspected. Each such test gets one more try."""
        self._ended = False
        self._trouble = ""
        """Why the last process ended outside any test."""
        self._doubt: Doubt | None = None

    def run(self, may_share: bool) -> None:
        """Record each result as it comes. Raise `UnfinishedJobError` if a process gets no further than the last.

        With `may_share`, the job may begin in a process that other jobs have used, and may leave its own to them.
        """
        self._run_to_end(may_share)
        if self._doubt:
            self._doubt.settle(self._recorder, self._fork_again, self._limits.timeout)

    def _run_to_end(self, may_share: bool) -> None:
        hardware = self._runtime.hardware
        kind = self._kind if may_share else None
        while not self._ended:
            done_before = len(self._done)
            try:
                with hardware.lease(self._limits.devices, self._avoid, kind) as lease:
                    kind = None  # any further process of the job is a new one
                    fault, is_stuck = self._run_process(lease, may_share)
                    if lease.resident and self._doubt:
                        if not hardware.drain_unfit(lease, is_stuck):
                            continue
                        self._doubt = None  # the card explains it
                    blames_card = (fault or not self._ended) and self._blames_card(lease, fault, is_stuck)
            except NoCardError:
                self._record_first_tries()
                raise
            if fault and fault.failed and blames_card and not self._ended and fault.test not in self._first_tries:
                self._first_tries[fault.test] = fault
                self._avoid.add(lease.name)
            elif fault:
                self._finish(replace(self._placed(fault), ended_process=True))
                if fault.test == self._job.stand_in:  # the file itself failed, before or after its tests
                    return
            elif not self._ended and not blames_card and len(self._done) == done_before:
                raise UnfinishedJobError(f"{self._job.id} {self._trouble}")

    def prove(self, cells: frozenset[Cell]) -> None:
        """Run corrupted tests, in processes of their own, until all that could prove these cells have been tried."""
        hardware = self._runtime.hardware
        proof = ProofState(self._recorder, cells, self._platform.corruptions or ())
        while plan := proof.plan():
            request = self._request(plan)
            with hardware.lease(self._limits.devices, self._avoid) as lease, self._fork(lease, request) as process:
                try:
                    if not proof.follow(process, self._limits.timeout):
                        return
                except UnfitError as error:
                    raise UnfinishedJobError(f"{self._job.id} cannot run: {error}") from None
                hardware.drain_unfit(lease, process.stuck)

    def _blames_card(self, lease: Lease, fault: Result | None, is_stuck: bool) -> bool:
        """Return whether the card may be at fault, and not the test that ended the process."""
        hardware = self._runtime.hardware
        is_suspect = False
        if fault and fault.failure == TIMED_OUT and fault.test not in self._first_tries:
            is_suspect = hardware.note_timeout(lease, self._job.id)
        return hardware.drain_unfit(lease, is_stuck) or is_suspect

    def _placed(self, fault: Result) -> Result:
        """Tell a file's fault at exit from one at import: a waiver for the first must not excuse running no test."""
        if not self._ended or fault.failure is None:
            return fault
        return replace(fault, failure=fault.failure.at("after its last test:"))

    def _record_first_tries(self) -> None:
        for test in self._first_tries.keys() - self._done:
            self._finish(self._first_tries.pop(test))

    def _fork(
        self, lease: Lease, request: protocol.Request, may_stay: bool = False
    ) -> AbstractContextManager[JobProcess]:
        worker = self._runtime.worker(self._suite, lease.devices, self._job.variant, not self._platform.no_witness)
        log.debug("a process for %s starts on %s", self._job.id, lease.name or "the shared device")
        return worker.fork(protocol.Assignment(request, len(lease.devices), self._access_log, may_stay), lease.locks)

    @contextmanager
    def _fork_again(self, request: protocol.Request) -> Iterator[JobProcess]:
        """Provide a new process for cases that have their results."""
        hardware = self._runtime.hardware
        with hardware.lease(self._limits.devices, self._avoid) as lease, self._fork(lease, request, True) as process:
            yield process
            process.end()

    def _run_process(self, lease: Lease, may_share: bool) -> tuple[Result | None, bool]:
        """Run what remains in one process. Return the fault that stopped it, and whether it cannot be killed."""
        request = self._request(None)
        if isinstance(lease.resident, UsedProcess):
            used = lease.resident
            used.process.assign(request, self._access_log)
        else:
            used = UsedProcess(self._fork(lease, request, may_share))
        process = used.process
        with ExitStack() as ending:
            ending.callback(used.end)
            try:
                fault = self._follow(process, lease)
            except UnfitError as error:
                self._trouble = f"cannot run: {error}"
                fault = None
            if fault:
                log.debug("%s stopped the process of %s: %s", fault.test, self._job.id, fault.fault)
                fault = replace(fault, card=lease.name, time=timestamp())
            if isinstance(request, protocol.RunCases):
                step = Step(self._job, request)
                if used.steps and (fault or not self._ended):
                    self._doubt = Doubt(fault or self._fault_outside_tests(process), step, used.steps)
                elif process.is_waiting and len(used.steps) + 1 < MAX_JOBS:
                    used.steps.append(step)
                    ending.pop_all()
                    self._runtime.hardware.cards.keep(lease, self._kind, used)
                    return None, False
        return fault, process.stuck

    def _fault_outside_tests(self, process: JobProcess) -> Result:
        message = f"the process {self._trouble}"
        return Result(self._job.stand_in, Outcome.ERROR, message=message, failure=process.failure())

    def _follow(self, process: JobProcess, lease: Lease) -> Result | None:
        running: str | None = None
        evidence = NO_EVIDENCE
        started = time.monotonic()
        has_run_tests = False
        is_preparing = False
        is_done = False
        for event in process.events(self._limits.timeout):
            match event:
                case protocol.TestStarted(test, evidence, is_preparing):
                    if self._recorder.should_stop and test != self._job.stand_in:
                        raise UnfinishedJobError(STOPPED)
                    running = test
                    started = time.monotonic()
                    self._ended = has_run_tests and test == self._job.stand_in
                case protocol.Collected(tests):
                    running = None
                    has_run_tests = True
                    self._recorder.collect(tests)
                case protocol.TestFinished(result, device_error):
                    if device_error or (result.failed and lease.resident):  # it may be an earlier job's damage
                        return result
                    if result.test == running and not self._ended:
                        running = None
                    self._runtime.hardware.note_answer(lease)
                    self._finish(result, lease.name)
                case protocol.Done():
                    self._ended = True
                    is_done = True

        if is_done and (process.code == 0 or process.is_waiting):
            return self._device_error_at_exit(process) if self._job.open else None
        if running is not None and is_preparing:
            message = f"it has no reference: on the CPU, the process {process.ending()}"
            aim = self._recorder.planned().get(running)
            evidence = replace(evidence, unchecked=message)
            failure = process.failure().at("in its reference:")
            return Result(running, Outcome.SKIPPED, message=message, evidence=evidence, aim=aim, failure=failure)
        if running is not None:
            subject = "after its last test, the file's process" if self._ended else "the test's process"
            output = process.output()
            kernel = last_kernel(output)
            aim = self._recorder.planned().get(running)
            return Result(
                running,
                Outcome.ERROR,
                seconds=time.monotonic() - started,
                message=f"{subject} {process.ending()}" + (f", in or after the kernel {kernel}" if kernel else ""),
                detail=innermost_last(output),
                evidence=blamed(evidence, aim, output),
                aim=aim,
                failure=process.failure(),
            )
        if process.unreadable:  # it may have been a result, so going on could lose a failure
            raise UnfinishedJobError(f"{self._job.id} {process.ending()}")
        self._trouble = f"{process.ending()} outside any test: {process.last_line()}"
        return None

    def _device_error_at_exit(self, process: JobProcess) -> Result | None:
        """Return a failure of the whole file if a device error was printed after its last test."""
        line = process.device_error()
        if line is None:
            return None
        line = self._recorder.redact(line)
        output = process.output()
        message = f"after its last test, the device reported an error: {line}"
        return Result(self._job.stand_in, Outcome.ERROR, message=message, detail=output, failure=device_failure(line))

    def _finish(self, result: Result, card: str = "") -> None:
        self._done.add(result.test)
        if self._job.open and result.test == self._job.stand_in:
            self._recorder.collect({result.test: None})
        first_try = self._first_tries.get(result.test)
        if first_try:
            result = replace(result, attempts=first_try.as_attempts(drained=True) + result.attempts)
            if first_try.failure == TIMED_OUT and result.failure != TIMED_OUT:
                self._runtime.hardware.drain_hanging(first_try.card)
            if not result.failed:
                flaky = f"on a card that was then drained, {first_try.message}"
                result = replace(result, evidence=replace(result.evidence, proves=(), flaky=flaky))
        self._recorder.record(result, card)
