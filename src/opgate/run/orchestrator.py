"""Plans sessions and runs them through an executor."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import datetime, timezone
from typing import Protocol

from opgate.model import Job
from opgate.model.errors import SelectionError
from opgate.model.result import timestamp
from opgate.model.secrets import redact
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.known_tests import KnownTests
from opgate.plan.origin import origin
from opgate.plan.selection import repeated, require_matches
from opgate.plan.sessions import SessionPlanner
from opgate.plan.shards import shard_of
from opgate.results import files
from opgate.results.journal import Entry, Journal, ResultRecorded
from opgate.results.manifest import Manifest, Selection, SessionSpec, SessionStatus, folder_name, replaced_folders
from opgate.results.plan import Origin
from opgate.run.executors.base import Executor
from opgate.run.jobs.failure_limit import FailureLimit
from opgate.run.options import RunOptions
from opgate.run.planning import not_started
from opgate.run.resuming import resume
from opgate.run.session import keep_failures_not_rerun, run_jobs, write_results

log = logging.getLogger(__name__)


class ProgressListener(Protocol):
    """What is told how far a run has come."""

    def expect(self, manifest: Manifest) -> None:
        """Take a session that has been planned."""

    def session(self, manifest: Manifest) -> AbstractContextManager[Callable[[Entry], None]]:
        """Provide a function that gets each journal entry while a session runs."""


class Orchestrator:
    """One run: first `plan`, then `run` for each session."""

    def __init__(
        self, pipeline: Pipeline, options: RunOptions, executor: Executor, progress: ProgressListener, known: KnownTests
    ) -> None:
        """`known` is what a baseline knows of the tests."""
        self._known = known
        self._failure_limit = FailureLimit(pipeline, options.max_failures, self._known.failed)
        self.planner = SessionPlanner(pipeline, options.changed, executor.absence)
        self._pipeline = pipeline
        self._options = options
        self._executor = executor
        self._progress = progress
        self._started = datetime.now(timezone.utc)
        self._planned: dict[str, Manifest] = {}
        self._last_failures: dict[str, list[ResultRecorded]] = {}

    def plan(self, sessions: Sequence[Session], whole: bool = False, check_filters: bool = True) -> list[Session]:
        """Plan sessions and mark each as started, so that a run killed between two is incomplete too.

        What the user must put right is raised before any result is deleted. A `whole` run also removes the results of
        other sessions, and writes down what it must produce. Return the sessions that have something to run.
        """
        selections = self._selections(sessions)
        affected = [session for session, selection in selections.items() if selection is not None]
        self._executor.warm_up(dict.fromkeys(session.backend for session in affected))
        source = origin(self._pipeline)
        threads = self._options.slots or os.cpu_count()
        manifests = self._in_threads(
            lambda session: self._plan(session, selections[session], source), selections, threads
        )
        self.planner.check_rules(manifests)
        if check_filters and not any(job.open for job in _jobs_of(manifests)):
            self.check_filters(manifests)

        out = files.ignored_folder(self._options.out)
        written = resume.outputs(out) if self._options.resume else set()
        for manifest in manifests:
            self._planned[manifest.spec.session] = self._prepare_folder(shard_of(self._pipeline, manifest), written)
            self._progress.expect(self._planned[manifest.spec.session])
        if whole:
            self._clear_other_sessions(manifests)
            self.planner.write_plan(list(selections), out)
        return list(selections)

    def run(self, session: Session) -> Manifest:
        """Run a session, and return its manifest. A session that is not planned yet is planned first."""
        if session.name not in self._planned:
            self.plan([session])
        manifest = self._planned[session.name]
        if manifest.progress.status is not SessionStatus.STARTED:
            return manifest
        # The origin is taken again: a file edited since the plan was made sets this session apart.
        manifest = replace(manifest, spec=replace(manifest.spec, origin=origin(self._pipeline)))
        folder = self._options.out / manifest.spec.folder
        journal = Journal(folder / files.JOURNAL)
        slots = self._options.slots or self._executor.slots(manifest)
        if any(self._pipeline.suite(name).runs_alone for name in session.suites):
            slots = 1
        log.debug("%s: running %d job(s), %d at a time", session.name, len(manifest.jobs), slots)
        with self._progress.session(manifest) as show:

            def listen(entry: Entry) -> None:
                self._failure_limit.count(entry, manifest)
                show(entry)

            journal.listener = listen
            journal.stop = self._failure_limit.reached
            manifest = run_jobs(self._pipeline, self._executor, manifest, journal, slots, folder)
            keep_failures_not_rerun(self._last_failures.get(session.name, ()), manifest, journal)
            return write_results(manifest, journal, folder)

    def run_all(self, sessions: Sequence[Session]) -> list[Manifest]:
        """Run sessions, at the same time if the executor gains by that, and return their manifests."""
        if not self._executor.sessions_run_together or not sessions:
            return [self.run(session) for session in sessions]
        return self._in_threads(self.run, sessions, len(sessions))

    def check_filters(self, manifests: Sequence[Manifest]) -> None:
        """Refuse an --op or a --test that matches no test of these sessions."""
        ran = [manifest for manifest in manifests if manifest.progress.status.ran]
        is_split = any(manifest.spec.shard and manifest.spec.shard.split for manifest in ran)
        if not ran or is_split:  # a shard may well have no match
            return
        by_baseline = any(manifest.spec.selection.by_baseline and manifest.jobs for manifest in ran)
        require_matches(self._options.selection, _jobs_of(ran), [manifest.platform for manifest in ran], by_baseline)

    def _in_threads(
        self, step: Callable[[Session], Manifest], sessions: Collection[Session], threads: int | None
    ) -> list[Manifest]:
        with ThreadPoolExecutor(threads) as pool:
            try:
                return list(pool.map(step, sessions))
            except BaseException:
                self._executor.close()  # this ends what the pool is waiting for
                raise

    def _selections(self, sessions: Sequence[Session]) -> dict[Session, Selection | None]:
        """Return the filters of each session that is to run. None says that the change leaves a session alone."""
        options = self._options
        if not options.last_failed:
            return {session: self.planner.selection(session, options.selection) for session in sessions}
        selections: dict[Session, Selection | None] = {}
        for session in sessions:
            failed = resume.failed_tests(options.out / session.name)
            selection = self.planner.selection(session, replace(options.selection, tests=failed))
            if failed and selection is not None:
                selections[session] = selection
                self._last_failures[session.name] = resume.failures_in_open_jobs(options.out / session.name)
        if not selections:
            raise SelectionError(f"no test of these sessions failed in {options.out}; drop --last-failed")
        return selections

    def _plan(self, session: Session, selection: Selection | None, source: Origin) -> Manifest:
        options = self._options
        last = None
        if options.resume or options.last_failed:
            last = resume.last_spec(options.out / folder_name(session.name, options.shard))
        repeat = options.repeat
        if last and options.resume and repeat == 1:  # a resumed run goes on with its rounds
            repeat = last.repeat
        spec = SessionSpec(
            session=session.name,
            backend=session.backend,
            dtype=session.dtype,
            origin=source,
            selection=self._known.selection(session, selection or Selection(), self.planner.change),
            change=self.planner.change,
            shard=self._options.shard,
            python=self._options.python,
            install=tuple(map(redact, self._options.install)),
            rehearsal=self._options.rehearse,
            seed=self._seed(session, last),
            repeat=repeat,
        )
        manifest = not_started(spec, SessionStatus.UNAFFECTED) if selection is None else self._executor.plan(spec)
        progress = replace(manifest.progress, started=timestamp())
        if progress.status is SessionStatus.STARTED:
            log.debug("%s: planned %d job(s)", session.name, len(manifest.jobs))
        else:
            log.debug("%s is %s %s", session.name, progress.status, progress.reason)
        jobs = self._known.narrowed(manifest)
        return replace(manifest, progress=progress, jobs=repeated(jobs, self.planner.new_jobs, spec.repeat))

    def _seed(self, session: Session, last: SessionSpec | None) -> int | None:
        """Return the seed of a session that needs one. The date lets shards on several hosts agree."""
        if not any(self._pipeline.suite(name).is_random() for name in session.suites):
            return None
        if self._options.seed is not None:
            return self._options.seed
        if last and last.seed is not None:
            return last.seed
        return int(self._started.strftime("%Y%m%d"))

    def _prepare_folder(self, planned: Manifest, written: Collection[str]) -> Manifest:
        """Empty a session's folder unless the run resumes its results, and write the manifest to go on from."""
        spec = planned.spec
        folder = self._options.out / spec.folder
        for other in replaced_folders(self._options.out, spec.session, spec.shard):
            if other != folder:
                files.clear_session(other)
        manifest = resume.resumable(folder, planned, written) if self._options.resume else None
        if manifest is None:
            files.clear_session(folder)
            manifest = planned
        manifest.write(folder)
        if manifest.progress.status.ran:
            resume.note_own_logs(folder)
        (folder / files.SUPERSEDED).unlink(missing_ok=True)
        return manifest

    def _clear_other_sessions(self, manifests: Sequence[Manifest]) -> None:
        own = {manifest.spec.folder for manifest in manifests}
        for path in list(self._options.out.glob(f"*/{files.MANIFEST}")):
            if path.parent.name not in own:
                files.clear_session(path.parent)


def _jobs_of(manifests: Sequence[Manifest]) -> list[Job]:
    jobs: list[Job] = []
    for manifest in manifests:
        jobs += manifest.jobs
    return jobs
