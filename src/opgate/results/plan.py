"""plan.json, which says what a whole run must produce, and timings.json, by which later runs are split."""

from dataclasses import dataclass, field

from opgate.model import Cell, Drift
from opgate.results.files import FORMAT


@dataclass(frozen=True)
class Origin:
    """The pipeline and the source that results come from. Results mix only when their origins are equal."""

    pipeline: str
    commit: str
    changes: str

    def difference_from(self, reference: "Origin") -> str | None:
        """Return in words how this origin differs from another, or None if the two are equal."""
        if self.pipeline != reference.pipeline:
            return "another pipeline"
        if self.commit != reference.commit:
            return f"commit {self.commit[:12] or 'none'}, not {reference.commit[:12] or 'none'}"
        if self.changes != reference.changes:
            return "other uncommitted changes"
        return None


@dataclass(frozen=True)
class Change:
    """What --changed found."""

    since: str
    everything: bool
    nothing: bool
    added: tuple[Cell, ...]
    drift: tuple[Drift, ...]
    ruled_files: tuple[str, ...] = ()
    """The changed files whose tests a rule of the pipeline's `changes` chose."""


@dataclass(frozen=True)
class PlannedSession:
    """A session that must have results."""

    name: str
    backend: str


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The contents of plan.json."""

    format: int = FORMAT
    origin: Origin
    sessions: tuple[PlannedSession, ...]
    change: Change | None = None
    absent: dict[str, str] = field(default_factory=dict)
    """The optional backends that were left out, each with what was looked for."""


@dataclass(frozen=True)
class Timings:
    """The contents of timings.json."""

    seconds: dict[str, dict[str, float]]
    """By session and job."""
    format: int = FORMAT
