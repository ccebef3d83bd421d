"""Runs jobs on this host."""

import logging
import math
import os
import time
from collections.abc import Iterable, Sequence

from opgate.model import FindingKind, Status
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.devices import looked_for
from opgate.results.journal import JobEnded, Journal
from opgate.results.manifest import Manifest, Remark, SessionSpec
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.cards.leases import NoCardError
from opgate.run.executors.base import Executor, Task, TaskReport
from opgate.run.jobs.context import RunningJob
from opgate.run.planning import plan_rehearsal, plan_session
from opgate.suites.base import NoTestError, UnfinishedJobError

log = logging.getLogger(__name__)


class LocalExecutor(Executor):
    """Keeps a runtime for each backend. In a rehearsal, the CPU's stands in for them all."""

    def __init__(
        self,
        pipeline: Pipeline,
        python: str | None = None,
        wheels: Sequence[str] = (),
        rehearse: bool = False,
        ready: BackendRuntime | None = None,
    ) -> None:
        """`ready` is the runtime of the pipeline's only backend, if that has been started."""
        self.runtimes: dict[str, BackendRuntime]
        if ready:
            self.runtimes = {ready.name: ready}
            # Its sessions have few jobs each, so one at a time would leave cores idle.
            self.sessions_run_together = ready.hardware.devices[0].shared
        elif rehearse:
            cpu = BackendRuntime(pipeline, "cpu", python, witness=False)
            self.runtimes = dict.fromkeys(pipeline.config.backends, cpu)
        else:
            self.runtimes = {name: BackendRuntime(pipeline, name, python, wheels) for name in pipeline.config.backends}

    def absence(self, backend: str) -> str | None:
        return looked_for(self.runtimes[backend].hardware.detection)

    def warm_up(self, backends: Iterable[str]) -> None:
        for backend in backends:
            runtime = self.runtimes[backend]
            if runtime.hardware.detection.status is Status.USABLE and runtime.needs_framework:
                runtime.worker()  # all import their frameworks at the same time

    def plan(self, spec: SessionSpec) -> Manifest:
        if spec.rehearsal:
            return plan_rehearsal(self.runtimes[spec.backend], spec)
        return plan_session(self.runtimes[spec.backend], spec)

    def slots(self, manifest: Manifest) -> int:
        runtime = self.runtimes[manifest.spec.backend]
        devices = runtime.hardware.devices
        if devices[0].shared:
            sessions = len(runtime.pipeline.sessions) if self.sessions_run_together else 1
            return math.ceil(len(os.sched_getaffinity(0)) / sessions)
        return len(devices) * runtime.config.jobs_per_device

    def run(self, task: Task, journal: Journal) -> TaskReport:
        runtime = self.runtimes[task.manifest.spec.backend]
        context = RunningJob(runtime, task.manifest, task.job, journal, task.only, task.avoid, task.access_log)
        log.debug("%s: starting %s", task.manifest.spec.session, task.only or task.job.id)
        started = time.monotonic()
        unfinished = ""
        remarks = []
        try:
            _run_unless_waived(context)
            journal.add(JobEnded(task.job.id, round(time.monotonic() - started, 3)))
        except NoCardError as error:
            unfinished = f"{task.job.id}: {error}"
        except UnfinishedJobError as error:
            unfinished = context.redact(str(error))
            if isinstance(error, NoTestError):
                where = f"{task.job.suite}{task.job.suffix} in {task.manifest.spec.session}"
                remarks.append(Remark(FindingKind.NOTHING_RAN, f"{where}: {unfinished}"))
        log.debug("%s ended after %.2f s %s", task.only or task.job.id, time.monotonic() - started, unfinished)
        return TaskReport(unfinished, (*remarks, *_drained_cards(runtime)))

    def close(self) -> None:
        for runtime in self.runtimes.values():
            runtime.close()


def _run_unless_waived(context: RunningJob) -> None:
    """Run a job, or record it as skipped if a `run: false` waiver names its file or its command."""
    job = context.job
    skipped = context.do_not_run.skip(job.stand_in, None) if job.open else None
    if skipped:
        context.collect({skipped.test: None})
        context.record(skipped)
    else:
        context.suite.run_job(context)


def _drained_cards(runtime: BackendRuntime) -> tuple[Remark, ...]:
    remarks = []
    for card, reason in list(runtime.hardware.cards.drained.items()):
        message = f"{runtime.name} card {card.index} ({card.model}) was drained: {reason}"
        remarks.append(Remark(FindingKind.DRAINED, message))
    return tuple(remarks)
