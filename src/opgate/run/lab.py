"""One run on this host. The command line, nox and tox are thin layers over it."""

import os
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from opgate.model import Status, UsageError
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.devices import looked_for
from opgate.plan.origin import origin
from opgate.plan.roster import Roster
from opgate.plan.selection import repeated, require_matches
from opgate.plan.shards import shard_of
from opgate.report.progress import ProgressLine, say
from opgate.results import files
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest, Origin, Progress, Selection
from opgate.run import earlier
from opgate.run.bench import Bench
from opgate.run.options import Options
from opgate.run.planning import plan_rehearsal, plan_session
from opgate.run.session import aftermath, conclude, run_job, run_jobs, slots_of


class Lab:
    """Workers outlive sessions, so a backend's framework is imported once however many dtypes it has."""

    def __init__(self, pipeline: Pipeline, options: Options, checks_filters: bool = True) -> None:
        self.pipeline, self.options, self._checks_filters = pipeline, options, checks_filters
        self._benches = {
            str(name): Bench(pipeline, name, options.python, say, options.install) for name in pipeline.config.backends
        }
        if options.rehearse:
            host = Bench(pipeline, "cpu", options.python, say)
            host.witness = False
            self._benches = dict.fromkeys(self._benches, host)
        self._planned: dict[str, Manifest] = {}
        self.publisher = options.publisher(pipeline)  # now, so that a bad baseline is refused before the run
        self.roster = Roster(pipeline, options.changed, self.absence)

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for bench in self._benches.values():
            bench.close()

    def absence(self, backend: str) -> str | None:
        """What was looked for, if the backend is absent."""
        return looked_for(self._benches[backend].detection)

    def begin(self, sessions: Sequence[Session], whole: bool = False) -> list[Session]:
        """Plan these sessions and mark each as started, so that a run killed between two is incomplete too.

        What the user must put right is raised before any result is touched. A `whole` run also removes the results of
        other sessions, and writes down what it must produce. Gives the sessions that have something to run.
        """
        selections = {session: self._selection(session) for session in sessions}
        if self.options.last_failed and not (
            sessions := [each for each in sessions if getattr(selections[each], "tests", ())]
        ):
            raise UsageError(f"no test of these sessions failed in {self.options.out}; drop --last-failed")
        self._warm_up(dict.fromkeys(each.backend for each in sessions if selections[each] is not None))
        source = origin(self.pipeline)
        with ThreadPoolExecutor(self.options.slots or os.cpu_count()) as pool:
            planned = list(pool.map(lambda session: self._plan(session, source, selections[session]), sessions))
        if not any(job.open for manifest in planned for job in manifest.jobs):
            self.check_filters(planned)

        out = files.ignored_folder(self.options.out)
        for name in (files.GATE, files.JUNIT, files.SUMMARY, files.PAGE):
            (out / name).unlink(missing_ok=True)
        for manifest in planned:
            self._planned[manifest.session] = self._open(shard_of(self.pipeline, manifest))
        if whole:
            for other in {each.parent for each in out.glob(f"*/{files.MANIFEST}")}:
                if other.name not in (each.folder for each in planned):
                    files.clear_session(other)
            self.roster.write(sessions, out)
        return list(sessions)

    def _warm_up(self, backends: Iterable[str]) -> None:
        for bench in (self._benches[name] for name in backends):
            if bench.detection.status is Status.USABLE and bench.needs_framework:
                bench.worker()  # all import their frameworks at the same time

    def check_filters(self, manifests: Sequence[Manifest]) -> None:
        ran = [each for each in manifests if each.status in (Progress.STARTED, Progress.FINISHED)]
        is_split = any(each.shard and each.shard.split for each in ran)  # a shard may well have no match
        if ran and self._checks_filters and not is_split:
            jobs = [job for manifest in ran for job in manifest.jobs]
            require_matches(self.options.selection, jobs, {op for manifest in ran for op in manifest.claims})

    def _selection(self, session: Session) -> Selection | None:
        """None if the change leaves the session alone."""
        filters = self.options.selection
        if self.options.last_failed:
            filters = replace(filters, tests=earlier.failed_tests(self.options.out / session.name))
        return self.roster.affected.selection(session, filters) if self.roster.affected else filters

    def _plan(self, session: Session, source: Origin, selection: Selection | None) -> Manifest:
        blank = Manifest(
            session=session.name,
            backend=session.backend,
            dtype=session.dtype,
            origin=source,
            status=Progress.STARTED,
            selection=selection or Selection(),
            change=self.roster.change,
            shard=self.options.shard,
            python=self.options.python,
            rehearsal=self.options.rehearse,
        )
        if selection is None:
            return replace(blank, status=Progress.UNAFFECTED)
        planned = self._fill_in(session, blank)
        new_jobs = self.roster.affected.new_jobs if self.roster.affected else ()
        return replace(planned, jobs=repeated(planned.jobs, new_jobs))

    def _fill_in(self, session: Session, blank: Manifest) -> Manifest:
        return (plan_rehearsal if self.options.rehearse else plan_session)(
            self._benches[session.backend], session, blank
        )

    def _open(self, planned: Manifest) -> Manifest:
        folder = self.options.out / planned.folder
        for other in [self.options.out / planned.session, *self.options.out.glob(f"{planned.session}.*of*")]:
            if other != folder and not (planned.shard and other.name.endswith(f"of{planned.shard.count}")):
                files.clear_session(other)  # the same session, split in another way
        resumed = earlier.resumable(folder, planned) if self.options.resume else None
        if resumed is None:
            if self.options.resume and planned.status is Progress.STARTED:
                say(f"{planned.session}: there are no results of the same source, build and tests to resume")
            files.clear_session(folder)
        files.write_json(folder / files.MANIFEST, resumed or planned)
        return resumed or planned

    def run(self, session: Session) -> Manifest:
        if session.name not in self._planned:
            self.begin([session])
        manifest = self._planned[session.name]
        if manifest.status is not Progress.STARTED:
            return manifest
        # The origin is taken again: a file edited since the plan was made sets this session apart.
        manifest, folder = replace(manifest, origin=origin(self.pipeline)), self.options.out / manifest.folder
        journal = Journal(folder / files.JOURNAL)
        with ProgressLine(manifest.folder, sum(len(job.tests) for job in manifest.jobs)) as line:
            journal.listener = line.add
            return conclude(self._execute(manifest, journal), journal, folder)

    def _execute(self, manifest: Manifest, journal: Journal) -> Manifest:
        bench = self._benches[manifest.backend]
        run = partial(run_job, bench, manifest, journal=journal)
        ran = run_jobs(manifest, journal, self.options.slots or slots_of(bench), run, bench.close)
        return replace(ran, remarks=(*ran.remarks, *aftermath(bench, manifest, journal)))
