"""How sessions start and end under a task runner, nox or tox. Both call this, so both give the same cells."""

import logging
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NoReturn

from opgate.cli import endings
from opgate.cli.arguments import task_runner_parser
from opgate.cli.logs import show_log
from opgate.cli.options import options_of
from opgate.cli.refusal import withdraw_steps
from opgate.driver.driver import Driver
from opgate.gate.rules.completeness import is_left_out_by_ops
from opgate.gate.verdict import Judgement, Verdict
from opgate.model import UsageError
from opgate.model.secrets import redact
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.report.text import in_ci, plural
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
    warn: Callable[[str], None] = lambda words: None


class TaskRunnerRun:
    """The driver that the steps of one process share."""

    def __init__(self, pipeline: Pipeline, check_filters: bool = True, side_by_side: bool = False) -> None:
        """A process that holds only some of a run's sessions cannot tell that a filter matches nothing."""
        self._pipeline = pipeline
        self._check_filters = check_filters
        self._side_by_side = side_by_side
        self._driver: Driver | None = None
        self._planned: list[Session] | None = None
        self._manifests: dict[str, Manifest] = {}
        self._stepped: set[str] = set()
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
        self._stepped.add(session.name)
        is_last = GATE not in step.queue and self._stepped.issuperset(self._pipeline.sessions.keys() & names)
        with self._driving(step, is_last) as driver:
            if driver.options.last_failed and session not in planned:
                step.skip("none of its tests failed last time")
            [manifest] = driver.run([session])
            self._manifests[session.name] = manifest
            if self._check_filters and all(each.name in self._manifests for each in planned):
                driver.check_filters(list(self._manifests.values()))
            self._end_if_idle(step, session, manifest)
            if GATE in step.queue:
                _end_by_verdict(step, driver.judge([manifest]))
                return
            judgement = driver.publish_sessions([manifest])
            if len(self._manifests) > 1:  # the files must not say PASS for the last session when an earlier one failed
                driver.write_verdict([each for each in self._manifests.values() if each.progress.status.ran])
            _end_by_verdict(step, judgement)

    def gate(self, step: Step) -> None:
        """Judge the result folder, and end the step as the verdict says."""
        sessions = self._pipeline.sessions.keys() & step.queue
        with self._driving(step, is_last=self._stepped.issuperset(sessions)) as driver:
            judgement = driver.publish_folder(full=not driver.options.is_partial, must_be_of_checkout=not sessions)
            _end_by_verdict(step, judgement)

    @contextmanager
    def _driving(self, step: Step, is_last: bool = False) -> Iterator[Driver]:
        """Provide the driver. After a usage error nothing more runs: the gate would judge an earlier run's results."""
        if self._has_failed:
            step.fail("not run, because of the error above")
        try:
            if self._driver is None:
                flags = task_runner_parser().parse_args(step.arguments)
                show_log(flags.verbose)
                endings.stop_on_signals()
                self._driver = Driver(self._pipeline, replace(options_of(flags), side_by_side=self._side_by_side))
                weakref.finalize(self, self._driver.close)  # nox has no hook for the end of its run
            yield self._driver
        except (UsageError, OSError) as error:
            self._has_failed = True
            # A driver has itself marked the sessions that it was asked for.
            with_results = self._driver is None and not self._pipeline.sessions.keys().isdisjoint(step.queue)
            self._close()
            withdraw_steps(step.arguments, Path(), with_results)
            step.fail(endings.describe(error) if isinstance(error, OSError) else redact(str(error)))
        finally:
            if is_last:  # a project's own session may come next, and call opgate itself
                self._close()

    def _close(self) -> None:
        if self._driver:
            self._driver.close()
        self._driver = None
        self._planned = None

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
        if GATE in step.queue and is_left_out_by_ops(self._pipeline, manifest):  # the gate sees if nothing at all ran
            step.skip("`ops` leaves it no claimed cell")
        has_tests = any(job.tests for job in manifest.jobs)
        if manifest.spec.selection and not has_tests and not manifest.progress.unfinished:
            step.skip("none of its tests is selected")


def on_refusal(logger: str, function: str, withdraw: Callable[[], None]) -> None:
    """Call `withdraw` when this function of the task runner logs an error.

    Neither nox nor tox has a hook for refusing its command line, as for an unknown session, and then no step runs.
    """

    def notice(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.ERROR and record.funcName == function:
            withdraw()
        return True

    logging.getLogger(logger).addFilter(notice)


def _end_by_verdict(step: Step, judgement: Judgement) -> None:
    if judgement.verdict is not Verdict.PASS:
        step.fail(f"the verdict is {judgement.verdict}")
    failures = judgement.totals.failed + judgement.totals.errors
    if failures:
        step.warn(f"passed the gate with {plural(failures, 'known failure')}")
