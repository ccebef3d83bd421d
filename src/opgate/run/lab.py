"""One run on this host. The command line and nox are thin layers over it."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opgate.model import Status
from opgate.pipeline.load import Pipeline, Session
from opgate.plan.origin import origin
from opgate.plan.selection import require_matches
from opgate.report.progress import ProgressLine, say
from opgate.results import files
from opgate.results.manifest import Manifest, Plan, PlannedSession, Progress, Selection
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

    @classmethod
    def of(cls, flags: Namespace) -> "Options":
        selection = Selection(tuple(getattr(flags, "op", ())), tuple(getattr(flags, "test", ())))
        out, rehearse = flags.out or files.DEFAULT_OUT, getattr(flags, "rehearse", False)
        return cls(out / files.REHEARSAL if rehearse else out, flags.python, selection, flags.jobs, rehearse)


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
            for session in self.pipeline.sessions.values()
            if self.pipeline.requires(session) or self.bench(session.backend).detection.status is not Status.ABSENT
        ]

    def prepare(self, sessions: Sequence[Session]) -> None:
        """Plan these sessions. What the user must put right is raised here, before any result is touched."""
        for bench in (self.bench(name) for name in dict.fromkeys(session.backend for session in sessions)):
            if bench.detection.status is Status.USABLE:
                bench.worker()  # all import their frameworks at the same time
        planned = [each for each in map(self._plan, sessions) if each.status is Progress.STARTED]
        if planned:
            jobs = [job for manifest in planned for job in manifest.jobs]
            require_matches(self.options.selection, jobs, {op for manifest in planned for op in manifest.claims})

    def _plan(self, session: Session) -> Manifest:
        if session.name not in self._planned:
            blank = Manifest(
                session=session.name,
                backend=session.backend,
                dtype=session.dtype,
                origin=origin(self.pipeline),
                status=Progress.STARTED,
                selection=self.options.selection,
                python=self.options.python,
                rehearsal=self.options.rehearse,
            )
            plan = plan_rehearsal if self.options.rehearse else plan_session
            self._planned[session.name] = plan(self.bench(session.backend), session, blank)
        return self._planned[session.name]

    def start_afresh(self, sessions: Sequence[Session]) -> None:
        """Remove the results of earlier runs, and write down what this one must produce."""
        out = files.ignored_folder(self.options.out)
        for manifest in out.glob(f"*/{files.MANIFEST}"):
            files.clear_session(manifest.parent)
        self._drop_verdict()
        left_out = self._benches.keys() - {session.backend for session in sessions}
        plan = Plan(
            origin=origin(self.pipeline),
            sessions=tuple(PlannedSession(session.name, session.backend) for session in sessions),
            absent={name: self.bench(name).detection.reason for name in sorted(left_out)},
        )
        files.write_json(out / files.PLAN, plan)

    def _drop_verdict(self) -> None:
        for name in (files.GATE, files.JUNIT):
            (self.options.out / name).unlink(missing_ok=True)

    def run(self, session: Session) -> Manifest:
        # The origin is taken again: a file edited since the plan was made sets this session apart.
        manifest = replace(self._plan(session), origin=origin(self.pipeline))
        files.ignored_folder(self.options.out)
        self._drop_verdict()
        with ProgressLine(session.name, sum(len(job.tests) for job in manifest.jobs)) as line:
            folder = self.options.out / session.name
            return run_session(self.bench(session.backend), manifest, folder, self.options.slots, line.add)
