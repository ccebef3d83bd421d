"""One run on this host. The command line and nox are thin layers over it."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opgate.gate.baseline import load_baseline
from opgate.model import Status, UsageError
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.affected import affected
from opgate.plan.origin import origin
from opgate.plan.selection import repeated, require_matches
from opgate.report.progress import ProgressLine, say
from opgate.report.publish import Publisher
from opgate.results import files
from opgate.results.manifest import Manifest, Origin, Plan, PlannedSession, Progress, Selection
from opgate.run import earlier
from opgate.run.bench import Bench
from opgate.run.planning import plan_rehearsal, plan_session
from opgate.run.session import run_session


@dataclass(frozen=True)
class Options:
    out: Path = files.DEFAULT_OUT
    python: str | None = None
    selection: Selection = field(default_factory=Selection)
    slots: int | None = None
    rehearse: bool = False
    resume: bool = False
    last_failed: bool = False
    changed: str | None = None
    baseline: Path | None = None
    json: bool = False

    def publisher(self, pipeline: Pipeline | None) -> Publisher:
        return Publisher(
            pipeline, self.out, load_baseline(self.baseline, pipeline) if self.baseline else None, self.json
        )

    @classmethod
    def of(cls, flags: Namespace) -> "Options":
        selection = Selection(tuple(getattr(flags, "op", ())), tuple(getattr(flags, "test", ())))
        out, rehearse = flags.out or files.DEFAULT_OUT, getattr(flags, "rehearse", False)
        last_failed = getattr(flags, "last_failed", False)
        if last_failed and (selection.tests or flags.resume):
            raise UsageError("--last-failed chooses the tests itself; drop --test and --resume")
        folder = out / files.REHEARSAL if rehearse else out
        return cls(
            folder,
            flags.python,
            selection,
            flags.jobs,
            rehearse,
            flags.resume,
            last_failed,
            flags.changed,
            flags.baseline,
            getattr(flags, "json", False),
        )


class Lab:
    """Workers outlive sessions, so a backend's framework is imported once however many dtypes it has."""

    def __init__(self, pipeline: Pipeline, options: Options) -> None:
        self.pipeline, self.options = pipeline, options
        self._benches = {str(name): Bench(pipeline, name, options.python, say) for name in pipeline.config.backends}
        if options.rehearse:
            host = Bench(pipeline, "cpu", options.python, say)
            host.witness = False
            self._benches = dict.fromkeys(self._benches, host)
        self._planned: dict[str, Manifest] = {}
        # Read first: the run may write to the very folder.
        self.publisher = options.publisher(pipeline)
        self._affected = affected(pipeline, options.changed) if options.changed else None
        self._change = self._affected.change if self._affected else None

    def __enter__(self) -> "Lab":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        for bench in self._benches.values():
            bench.close()

    def bench(self, backend: str) -> Bench:
        return self._benches[backend]

    def present(self) -> list[Session]:
        """The sessions that a whole run holds here: all but those of optional backends that are absent."""
        return [
            session
            for session in (self._affected.sessions if self._affected else self.pipeline.sessions.values())
            if self.pipeline.requires(session) or self.bench(session.backend).detection.status is not Status.ABSENT
        ]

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
        for bench in (
            self.bench(name)
            for name in dict.fromkeys(each.backend for each in sessions if selections[each] is not None)
        ):
            if bench.detection.status is Status.USABLE and bench.needs_framework:
                bench.worker()  # all import their frameworks at the same time
        source = origin(self.pipeline)
        planned = [self._plan(session, source, selections[session]) for session in sessions]
        if not any(job.open for manifest in planned for job in manifest.jobs):
            self.check_filters(planned)

        out = files.ignored_folder(self.options.out)
        for name in (files.GATE, files.JUNIT, files.SUMMARY, files.PAGE):
            (out / name).unlink(missing_ok=True)
        for manifest in planned:
            self._planned[manifest.session] = self._open(manifest)
        if whole:
            self._write_plan(sessions, source)
        return list(sessions)

    def check_filters(self, manifests: Sequence[Manifest]) -> None:
        if ran := [each for each in manifests if each.status in (Progress.STARTED, Progress.FINISHED)]:
            jobs = [job for manifest in ran for job in manifest.jobs]
            require_matches(self.options.selection, jobs, {op for manifest in ran for op in manifest.claims})

    def _selection(self, session: Session) -> Selection | None:
        """None if the change leaves the session alone."""
        filters = self.options.selection
        if self.options.last_failed:
            filters = replace(filters, tests=earlier.failed_tests(self.options.out / session.name))
        return self._affected.selection(session, filters) if self._affected else filters

    def _plan(self, session: Session, source: Origin, selection: Selection | None) -> Manifest:
        blank = Manifest(
            session=session.name,
            backend=session.backend,
            dtype=session.dtype,
            origin=source,
            status=Progress.STARTED,
            selection=selection or Selection(),
            change=self._change,
            python=self.options.python,
            rehearsal=self.options.rehearse,
        )
        if selection is None:
            return replace(blank, status=Progress.UNAFFECTED)
        planned = (plan_rehearsal if self.options.rehearse else plan_session)(
            self.bench(session.backend), session, blank
        )
        return replace(planned, jobs=repeated(planned.jobs, self._affected.new_jobs if self._affected else ()))

    def _open(self, planned: Manifest) -> Manifest:
        folder = self.options.out / planned.session
        resumed = earlier.resumable(folder, planned) if self.options.resume else None
        if resumed is None:
            if self.options.resume and planned.status is Progress.STARTED:
                say(f"{planned.session}: there are no results of the same source, build and tests to resume")
            files.clear_session(folder)
        files.write_json(folder / files.MANIFEST, resumed or planned)
        return resumed or planned

    def _write_plan(self, sessions: Sequence[Session], source: Origin) -> None:
        for manifest in self.options.out.glob(f"*/{files.MANIFEST}"):
            if manifest.parent.name not in self._planned:
                files.clear_session(manifest.parent)
        left_out = self._benches.keys() - {session.backend for session in sessions}
        plan = Plan(
            origin=source,
            change=self._change,
            sessions=tuple(PlannedSession(session.name, session.backend) for session in sessions),
            absent={name: self.bench(name).detection.reason for name in sorted(left_out)},
        )
        files.write_json(self.options.out / files.PLAN, plan)

    def run(self, session: Session) -> Manifest:
        if session.name not in self._planned:
            self.begin([session])
        manifest = self._planned[session.name]
        if manifest.status is not Progress.STARTED:
            return manifest
        # The origin is taken again: a file edited since the plan was made sets this session apart.
        manifest = replace(manifest, origin=origin(self.pipeline))
        with ProgressLine(session.name, sum(len(job.tests) for job in manifest.jobs)) as line:
            folder = self.options.out / session.name
            return run_session(self.bench(session.backend), manifest, folder, self.options.slots, line.add)
