"""Which sessions a run holds, and the plan.json that says so."""

from collections.abc import Callable, Sequence
from pathlib import Path

from opgate.model import UsageError, matches, unknown
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.origin import origin
from opgate.results import files
from opgate.results.manifest import Manifest, Selection
from opgate.results.plan import Plan, PlannedSession


class SessionPlanner:
    """Chooses sessions by what a change touches and by which backends are present."""

    def __init__(self, pipeline: Pipeline, changed: str | None, absence: Callable[[str], str | None]) -> None:
        """`changed` is the revision of --changed. `absence` says what was looked for, if a backend is absent."""
        self._pipeline = pipeline
        self._absence = absence
        self._affected = None
        self.change = None
        self.new_jobs: set[str] = set()
        if changed:
            from opgate.plan.affected import affected  # late: it is a tenth of the time of a plain `opgate plan`

            self._affected = affected(pipeline, changed)
            self.change = self._affected.change
            self.new_jobs = self._affected.new_jobs

    def wanted(self) -> list[Session]:
        """Return the pipeline's sessions, or only those that the change affects."""
        if self._affected:
            return self._affected.sessions
        return list(self._pipeline.sessions.values())

    def present(self) -> list[Session]:
        """Return the sessions that a whole run holds here: all but those of optional backends that are absent."""
        sessions = []
        for session in self.wanted():
            if self._pipeline.requires(session) or not self._absence(session.backend):
                sessions.append(session)
        return sessions

    def selection(self, session: Session, filters: Selection) -> Selection | None:
        """Return `filters` narrowed to what the change touches, or None if the change leaves the session alone."""
        if self._affected:
            return self._affected.selection(session, filters)
        return filters

    def check_rules(self, manifests: Sequence[Manifest]) -> None:
        """Refuse an op of `changes` that no backend claims, once all backends or the CPU have said what they claim."""
        claims = {each.spec.backend: each.platform.ops for each in manifests if each.platform.ops}
        if self._affected and ("cpu" in claims or claims.keys() == self._pipeline.config.backends.keys()):
            ops = {op for of_backend in claims.values() for op in of_backend}
            for pattern in sorted(self._affected.rule_ops):
                if not any(matches(op, [pattern]) for op in ops):
                    raise UsageError(f"{self._pipeline.path}: `changes` selects nothing: {unknown('op', pattern, ops)}")

    def write_plan(self, sessions: Sequence[Session], out: Path) -> None:
        """Write down that a whole run must produce these sessions."""
        left_out = self._pipeline.config.backends.keys() - {session.backend for session in sessions}
        plan = Plan(
            origin=origin(self._pipeline),
            change=self.change,
            sessions=tuple(PlannedSession(session.name, session.backend) for session in sessions),
            absent={name: self._absence(name) or "it was not planned" for name in sorted(left_out)},
        )
        files.write_json(files.ignored_folder(out) / files.PLAN, plan)
