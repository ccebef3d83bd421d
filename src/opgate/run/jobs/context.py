"""What suites are given to list their jobs and to run them. `opgate.suites.context` describes each method."""

import datetime
import logging
import shlex
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from opgate.model import Cell, Device, Filter, Job, Result, Tolerance, UsageError, matches
from opgate.model.access import AccessLog
from opgate.model.narrowing import Narrowing
from opgate.model.protocol import Assignment, DoNotRun, ProofPlan, Request, RunCommand, ShrinkCase, TimeKernels
from opgate.model.speed import OtherBuild
from opgate.pipeline.schema import EvidenceLevel
from opgate.plan.devices import host_of
from opgate.plugin import loader
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest, SessionSpec
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.builds.other_build import compares_settings
from opgate.run.jobs.isolation import IsolatedTests
from opgate.run.jobs.recorder import JobRecorder
from opgate.run.jobs.shrinking import shrink
from opgate.run.jobs.speed import compare_speed
from opgate.run.jobs.turns import Sides
from opgate.run.workers.process import UnfitError
from opgate.suites.base import UnfinishedJobError
from opgate.suites.context import ProcessEnd

E = TypeVar("E")

log = logging.getLogger(__name__)


class SuiteInSession:
    """One suite in one session, on this host."""

    def __init__(self, runtime: BackendRuntime, spec: SessionSpec, name: str) -> None:
        self.name = name
        self.backend = runtime.name
        self.dtype = spec.dtype
        self.backend_dtypes = runtime.config.dtypes
        self.framework: str = runtime.pipeline.config.framework
        config = runtime.pipeline.backend(spec.backend)  # in a rehearsal, the runtime is the CPU's
        self.narrowing = Narrowing(config.modes, config.gradients)
        self.rehearsal = spec.rehearsal
        self.seed = spec.seed
        self.folders = runtime.pipeline.folders
        self.op_modules = runtime.op_modules
        self.suite = runtime.pipeline.suite(name)
        self._runtime = runtime
        self._spec = spec

    def wanted(self) -> Filter:
        patterns = self._runtime.pipeline.backend(self._spec.backend).ops
        if self.rehearsal:  # it takes its claims from the listing
            return Filter(patterns)
        selection = self._spec.selection
        claimed = [op for op in self._runtime.ops if matches(op, patterns) and matches(op, selection.ops or ["*"])]
        return Filter(claimed or selection.ops or patterns, tests=selection.tests)

    def ask(self, request: Request, answer: type[E]) -> E:
        return self._runtime.ask(request, answer, self.suite)

    def card_ops(self) -> Collection[str] | None:
        return None if loader.load(self.backend).runs_on_host(self.framework) else self._runtime.ops

    def python(self) -> Path:
        return self._runtime.python

    def installed(self, python: Path | None = None) -> list[Path]:
        return self._runtime.installed(self.suite, python)


class RunningJob(SuiteInSession):
    """One job, on this host."""

    def __init__(
        self,
        runtime: BackendRuntime,
        manifest: Manifest,
        job: Job,
        journal: Journal,
        only: str | None = None,
        avoid: Collection[str] = (),
        access_log: str = "",
    ) -> None:
        super().__init__(runtime, manifest.spec, job.suite)
        self.job = job
        self.only = only
        selection = manifest.spec.selection
        self.selection = Filter(() if selection.by_baseline else selection.ops, tests=selection.tests)
        self.device_dtypes = manifest.platform.devices[0].dtypes if manifest.platform.devices else ()
        self.do_not_run = _do_not_run(runtime, manifest, job)
        self.variables = {**runtime.config.env, **self.suite.variables(), **runtime.hardware.variant_env(job.variant)}
        self.recorder = JobRecorder(job, journal, host_of(runtime.config, self.variables).env)
        self.planned = self.recorder.planned
        self.results = self.recorder.results
        self.collect = self.recorder.collect
        self.redact = self.recorder.redact
        self._manifest = manifest
        self._avoid = avoid
        self._access_log = AccessLog(access_log, job.id) if access_log else None
        self._card = ""

    def record(self, result: Result) -> None:
        self.recorder.record(result, self._card)

    def tolerances(self) -> dict[str, Tolerance]:
        spec = self._manifest.spec
        device = self._device()
        tolerances = {}
        for aim in set(filter(None, self.job.tests.values())):
            # In a rehearsal the aim is the CPU's cell, and the tolerance is that of the absent card.
            cell = Cell(spec.backend, aim.op, spec.dtype or aim.dtype)
            vendors = loader.load(spec.backend).tolerance(cell, device, self.framework)
            given = [vendors] if vendors else []
            for entry in self._runtime.pipeline.backend(spec.backend).tolerances:
                if Filter(entry.op, entry.dtype).selects("", cell):
                    given.append(Tolerance(entry.relative, entry.reason))
            if given:
                tolerances[aim.op] = max(given, key=lambda tolerance: tolerance.relative)
        return tolerances

    def run_tests(self, request: Callable[[ProofPlan | None], Request]) -> None:
        tests = IsolatedTests(
            self._runtime, self._manifest, self.job, self.recorder, request, self._avoid, self._access_log
        )
        tests.run(may_share=not self.job.open and not self.only)
        tests.prove(self._cells_to_prove())

    def shrink(self, request: ShrinkCase) -> tuple[int, ...]:
        with self._runtime.hardware.lease(self.suite.limits(self.job).devices) as lease:
            return shrink(self._runtime.worker(self.suite, lease.devices, self.job.variant), lease, request)

    def compare_speed(self, request: TimeKernels, against: OtherBuild, threshold: float) -> None:
        other = self._runtime.with_build(against)
        limits = self.suite.limits(self.job)
        try:
            build = str(other.described.build)
        except (UsageError, UnfitError) as error:
            cause = str(error).partition(";")[0]
            fix = "correct it, and give it any PYTHONPATH or LD_LIBRARY_PATH that it needs in its own `env`"
            raise UsageError(f"the `against` of the suite {self.name} cannot be used: {cause}; {fix}") from None
        try:
            with self._runtime.hardware.lease(limits.devices) as lease:
                sides = Sides(
                    own=partial(self._runtime.worker, self.suite, lease.devices, self.job.variant),
                    other=partial(other.worker, self.suite, lease.devices, self.job.variant),
                    assignment=Assignment(request, len(lease.devices)),
                    locks=lease.locks,
                    timeout=limits.timeout,
                    compare_settings=compares_settings(against, self.backend, self._runtime.config.env),
                )
                tests = {test: aim for test, aim in self.planned().items() if test not in self.results()}
                for result in compare_speed(sides, tests, threshold, build):
                    self.recorder.record(result, lease.name)
        except UnfitError as error:
            raise UnfinishedJobError(f"{self.job.id} cannot run: {error}") from None

    def run_command(self, words: Sequence[str], cwd: Path) -> ProcessEnd:
        limits = self.suite.limits(self.job)
        hardware = self._runtime.hardware
        with hardware.lease(limits.devices) as lease:
            log.debug("running in %s: %s", cwd, self.recorder.redact(shlex.join(words)))
            self._card = lease.name
            worker = self._runtime.worker(self.suite, lease.devices, self.job.variant)
            with worker.fork(
                Assignment(RunCommand(tuple(words), str(cwd)), len(lease.devices)), lease.locks
            ) as process:
                for _ in process.events(limits.timeout):
                    pass
                end = ProcessEnd(process.code, process.ending(), process.failure(), process.output())
            if process.timed_out is None:
                hardware.note_answer(lease)
            else:
                hardware.note_timeout(lease, self.job.id)
            if process.code != 0:
                hardware.drain_unfit(lease, process.stuck)
        return end

    def _device(self) -> Device:
        """Return a device of the session. A rehearsal has none, and gets a card of the pipeline's `arch`."""
        devices = self._manifest.platform.devices
        if devices:
            return (self._runtime.hardware.devices_under(self.job.variant) or devices)[0]
        config = self._runtime.pipeline.backend(self._manifest.spec.backend)
        return Device(0, "", config.arch or "", None, config.dtypes)

    def _cells_to_prove(self) -> frozenset[Cell]:
        """Return the cells for which corrupted runs are worth their time.

        A later round has some only if a test failed in it, because other tests must then replace that test's proof.
        """
        results = self.recorder.results().values()
        is_spare_round = self.job.round > 1 and not any(each.failed or each.evidence.flaky for each in results)
        wants_proof = self._runtime.pipeline.config.gate.evidence is EvidenceLevel.PROVEN
        if not wants_proof or not self.job.open or is_spare_round:
            return frozenset()
        claimed = self._runtime.cells_in(self._manifest.platform.claims)
        return frozenset(cell for cell in claimed if cell.dtype in self._runtime.config.dtypes)


def _do_not_run(runtime: BackendRuntime, manifest: Manifest, job: Job) -> DoNotRun:
    today = datetime.date.today()
    waivers = []
    for waiver in runtime.pipeline.waivers:
        applies = waiver.applies(runtime.name, manifest.platform.version, manifest.spec.session)
        if not waiver.run and not waiver.expired(today) and applies:
            waivers.append((waiver.filter, waiver.reason))
    return DoNotRun(tuple(waivers), job.variant_suffix)
