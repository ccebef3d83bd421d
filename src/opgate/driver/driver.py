"""One run, from its plan to its verdict."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property

from opgate.driver.gate import Gate
from opgate.driver.refusal import SpareCopy, hide_verdict
from opgate.gate.inputs import Inputs, gather
from opgate.gate.verdict import Judgement
from opgate.model.errors import SelectionError, UsageError
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.report.progress import RunProgress
from opgate.results import files
from opgate.results.last_run import session_folders
from opgate.results.lock import FolderLock
from opgate.results.manifest import Manifest, folder_name, replaced_folders
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.executors.base import Executor
from opgate.run.executors.dask import DaskExecutor
from opgate.run.executors.local import LocalExecutor
from opgate.run.options import RunOptions
from opgate.run.orchestrator import Orchestrator


class Driver(ExitStack):
    """Takes one run through its stages. A front end calls them in order, and then closes the driver."""

    def __init__(self, pipeline: Pipeline, options: RunOptions, ready: BackendRuntime | None = None) -> None:
        """`ready` is the runtime of the pipeline's only backend, if that has been started."""
        super().__init__()
        self._ready = ready
        self.options = options
        self._gate = Gate(pipeline, options.out, options.baseline, options.as_json)
        self._pipeline = pipeline
        self._spare = self.enter_context(SpareCopy())
        self._lock = self.enter_context(FolderLock(options.out))

    def plan(self, sessions: Sequence[Session], check_filters: bool = True) -> list[Session]:
        """Plan some sessions, and return those that have something to run."""
        names = [folder_name(session.name, self.options.shard) for session in sessions]
        self._lock.take_sessions(names, self.options.side_by_side)
        with self._superseding(sessions, whole=False):
            return self._orchestrator.plan(sessions, check_filters=check_filters)

    def plan_whole_run(self, check_filters: bool = True) -> list[Session]:
        """Plan every session that can run here, write plan.json, and return those that have something to run."""
        self._lock.take_all()
        whole = not self.options.last_failed
        with self._superseding(list(self._pipeline.sessions.values()), whole):
            return self._orchestrator.plan(self._orchestrator.planner.present(), whole, check_filters)

    def run(self, sessions: Sequence[Session]) -> list[Manifest]:
        """Run planned sessions, and return their manifests."""
        return self._orchestrator.run_all(sessions)

    def check_filters(self, manifests: Sequence[Manifest]) -> None:
        """Refuse a filter that matched no test. The tests of pytest files are known only once they have run."""
        try:
            self._orchestrator.check_filters(manifests)
        except SelectionError:
            self._spare.restore()
            (self.options.out / files.SUPERSEDED).touch()
            raise

    def judge(self, manifests: Sequence[Manifest]) -> Judgement:
        """Return the verdict over these sessions alone, and leave the reporting to a gate that will follow."""
        return self._gate.judge(self._inputs(manifests), asked=_names(manifests))

    def publish_sessions(self, manifests: Sequence[Manifest]) -> Judgement:
        """Judge these sessions alone, and publish the verdict."""
        return self._gate.judge_and_publish(self._inputs(manifests), full=False, asked=_names(manifests))

    def write_verdict(self, manifests: Sequence[Manifest]) -> Judgement:
        """Judge these sessions alone, and write the verdict's files without printing."""
        return self._gate.judge_and_write(self._inputs(manifests), full=False, asked=_names(manifests))

    def publish_folder(self, full: bool, must_be_of_checkout: bool = False) -> Judgement:
        """Judge all that the result folder holds, and publish the verdict."""
        self._lock.take_all()
        last_run = hide_verdict(self.options.out)
        inputs = gather([self.options.out], self.options.rehearse, current_only=True)
        inputs.must_be_of_checkout = must_be_of_checkout
        judgement = self._gate.judge_and_publish(inputs, full=full)
        last_run.discard()
        return judgement

    @contextmanager
    def _superseding(self, sessions: Sequence[Session], whole: bool) -> Iterator[None]:
        """Take the last run's verdict away before planning, which may load or install a framework, and may fail."""
        out = self.options.out
        folders = session_folders(out) if whole else []
        for session in sessions:
            folders += replaced_folders(out, session.name, self.options.shard)
        last_run = hide_verdict(out)
        last_run.supersede(folders)
        if self.options.selection:
            self._spare.keep(folders)
        mark = out / files.SUPERSEDED
        if whole:  # a kill must not leave a plan that passes by itself, as one for a change that affects nothing does
            mark.touch()
        try:
            yield
        except (UsageError, OSError):
            mark.touch()
            raise
        if self._pipeline.check:
            files.write_json(out / files.CHECK, self._pipeline.check)
        else:
            (out / files.CHECK).unlink(missing_ok=True)
        last_run.unmark()
        mark.unlink(missing_ok=True)
        if not self.options.selection:  # a filter may yet be refused
            last_run.discard()

    @cached_property
    def _orchestrator(self) -> Orchestrator:
        """Return the orchestrator. It is made late because judging alone needs neither a cluster nor the change."""
        options = self.options
        executor: Executor
        if options.cluster:
            executor = DaskExecutor(self._pipeline, options.cluster, options.install)
        else:
            executor = LocalExecutor(self._pipeline, options.python, options.install, options.rehearse, self._ready)
        self.callback(executor.close)
        return Orchestrator(
            self._pipeline, options, executor, RunProgress(with_totals=not self._ready), self._gate.known_tests()
        )

    def _inputs(self, manifests: Sequence[Manifest]) -> Inputs:
        return gather([self.options.out / manifest.spec.folder for manifest in manifests], self.options.rehearse)


def _names(manifests: Sequence[Manifest]) -> list[str]:
    return [manifest.spec.session for manifest in manifests]
