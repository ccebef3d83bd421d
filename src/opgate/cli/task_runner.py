"""How sessions start and end under a task runner, nox or tox. Both call this, so both give the same cells."""

import weakref
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

from opgate.cli.arguments import task_runner_parser
from opgate.cli.logs import show_log
from opgate.cli.options import options_of
from opgate.driver.driver import Driver
from opgate.gate.verdict import Judgement, Verdict
from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.report.text import in_ci
from opgate.results.manifest import Manifest, SessionStatus

GATE = "gate"


@dataclass(frozen=True)
class Step:
    """A nox session or a tox environment that is running."""

    skip: Callable[[str], NoReturn]
    fail: Callable[[str], NoReturn]
    arguments: Sequence[str]
    queue: Sequence[str]
    """The names of all that the task runner will run."""
    chosen_by_user: bool


class TaskRunnerRun:
    """The driver that the steps of one process share."""

    def __init__(self, pipeline: Pipeline, check_filters: bool = True) -> None:
        """A process that holds only some of a run's sessions cannot tell that a filter matches nothing."""
        self._pipeline = pipeline
        self._check_filters = check_filters
        self._driver: Driver | None = None
        self._planned: list[Session] | None = None
        self._manifests: dict[str, Manifest] = {}
        self._has_failed = False

    def plan(self, step: Step, names: Sequence[str]) -> list[Session]:
        """Plan the sessions of these names, unless that is done. With all of them and the gate, it is a whole run."""
        with self._driving(step) as driver:
            if self._planned is None:
                is_whole = {*self._pipeline.sessions, GATE} <= set(names) and not driver.options.rehearse
                if is_whole:
                    self._planned = driver.plan_whole_run(self._check_filters)
                else:
                    sessions = [session for name, session in self._pipeline.sessions.items() if name in names]
                    self._planned = driver.plan(sessions, self._check_filters)
            return self._planned

    def run(self, step: Step, session: Session, names: Sequence[str]) -> None:
        """Run one session, and end the step as its verdict says. `names` are all that this process will run."""
        planned = self.plan(step, names)
        with self._driving(step) as driver:
            if driver.options.last_failed and session not in planned:
                step.skip("none of its tests failed last time")
            [manifest] = driver.run([session])
            self._manifests[session.name] = manifest
            if self._check_filters and all(each.name in self._manifests for each in planned):
                driver.check_filters(list(self._manifests.values()))
            self._end_if_idle(step, session, manifest)
            if GATE in step.queue:
                _end_by_verdict(step, driver.judge([manifest]))
            else:
                _end_by_verdict(step, driver.publish_sessions([manifest]))

    def gate(self, step: Step) -> None:
        """Judge the result folder, and end the step as the verdict says."""
        with self._driving(step) as driver:
            is_partial = _flags(step).partial or driver.options.is_partial
            _end_by_verdict(step, driver.publish_folder(full=not is_partial))

    @contextmanager
    def _driving(self, step: Step) -> Iterator[Driver]:
        """Provide the driver. After a usage error nothing more runs: the gate would judge an earlier run's results."""
        if self._has_failed:
            step.fail("not run, because of the error above")
        try:
            if self._driver is None:
                flags = _flags(step)
                show_log(flags.verbose)
                self._driver = Driver(self._pipeline, options_of(flags))
                weakref.finalize(self, self._driver.close)  # nox has no hook for the end of its run
            yield self._driver
        except UsageError as error:
            self._has_failed = True
            step.fail(str(error))

    def _end_if_idle(self, step: Step, session: Session, manifest: Manifest) -> None:
        """End the step as skipped or as failed if its session had nothing to run."""
        status = manifest.progress.status
        reason = manifest.progress.reason
        if status is SessionStatus.UNAFFECTED:
            step.skip("the change does not affect it")
        if status is SessionStatus.UNUSABLE:
            step.fail(f"{session.backend} is present but unusable: {reason}")
        if status is SessionStatus.UNSUPPORTED:
            end = step.fail if self._pipeline.requires_dtype(session) else step.skip
            end(f"unsupported: {reason}")
        if status.is_absent:
            message = f"{session.backend} is absent: {reason}"
            if session.dtype:
                message += f"; `nox -s {session.name} -- --rehearse` tries its cases on this CPU"
            is_needed = (in_ci() and step.chosen_by_user) or self._pipeline.requires(session)
            end = step.fail if is_needed else step.skip
            end(message)
        has_tests = any(job.tests for job in manifest.jobs)
        if manifest.spec.selection and not has_tests and not manifest.progress.unfinished:
            step.skip("none of its tests is selected")


def _flags(step: Step) -> Namespace:
    return task_runner_parser().parse_args(step.arguments)


def _end_by_verdict(step: Step, judgement: Judgement) -> None:
    if judgement.verdict is not Verdict.PASS:
        step.fail(f"the verdict is {judgement.verdict}")
