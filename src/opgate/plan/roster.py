"""Which sessions a run holds, and the plan.json that says so."""

from collections.abc import Callable, Sequence
from pathlib import Path

from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.origin import origin
from opgate.results import files
from opgate.results.manifest import Plan, PlannedSession


class Roster:
    def __init__(self, pipeline: Pipeline, changed: str | None, absence: Callable[[str], str | None]) -> None:
        """`absence` says what was looked for, if a backend is absent."""
        self._pipeline, self._absence, self.affected = pipeline, absence, None
        if changed:
            from opgate.plan.affected import affected  # late: it is a tenth of the time of a plain `opgate plan`

            self.affected = affected(pipeline, changed)
        self.change = self.affected.change if self.affected else None

    def wanted(self) -> list[Session]:
        """The pipeline's sessions, or those that the change affects."""
        return self.affected.sessions if self.affected else list(self._pipeline.sessions.values())

    def present(self) -> list[Session]:
        """The sessions that a whole run holds here: all but those of optional backends that are absent."""
        return [each for each in self.wanted() if self._pipeline.requires(each) or not self._absence(each.backend)]

    def write(self, sessions: Sequence[Session], out: Path) -> None:
        left_out = self._pipeline.config.backends.keys() - {session.backend for session in sessions}
        plan = Plan(
            origin=origin(self._pipeline),
            change=self.change,
            sessions=tuple(PlannedSession(session.name, session.backend) for session in sessions),
            absent={name: self._absence(name) or "it was not planned" for name in sorted(left_out)},
        )
        files.write_json(files.ignored_folder(out) / files.PLAN, plan)
