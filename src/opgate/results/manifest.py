"""What a session says of itself, and what a run said it would do."""

from dataclasses import dataclass, field

from opgate.model import Build, Cell, Device, Drift, DType, Job
from opgate.model.word import Word
from opgate.results.files import FORMAT


@dataclass(frozen=True)
class Origin:
    """Results mix only when these are equal."""

    pipeline: str
    commit: str
    changes: str


@dataclass(frozen=True)
class Selection:
    """The filters of a run. Any of them makes its results partial."""

    ops: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    cells: tuple[Cell, ...] = ()
    jobs: tuple[str, ...] = ()
    """With `cells`, what a change touches."""

    def __bool__(self) -> bool:
        return bool(self.ops or self.tests or self.cells or self.jobs)


@dataclass(frozen=True)
class Change:
    """What --changed found."""

    since: str
    everything: bool
    nothing: bool
    added: tuple[Cell, ...]
    drift: tuple[Drift, ...]


@dataclass(frozen=True)
class Shard:
    index: int
    """From 1."""
    count: int
    split: str = ""
    """Identifies which job is in which shard."""


@dataclass(frozen=True)
class Timings:
    seconds: dict[str, dict[str, float]]
    """By session and job."""
    format: int = FORMAT


class Progress(Word):
    STARTED = "started"
    FINISHED = "finished"
    UNAFFECTED = "unaffected"
    UNSUPPORTED = "unsupported"
    ABSENT = "absent"
    NOT_BUILT = "not_built"
    """The device is there, but this build of the framework leaves the backend out."""
    UNUSABLE = "unusable"


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    session: str
    backend: str
    dtype: DType | None
    origin: Origin
    status: Progress
    reason: str = ""
    selection: Selection = Selection()
    change: Change | None = None
    shard: Shard | None = None
    python: str | None = None
    """The interpreter, if --python named one."""
    build: Build | None = None
    devices: tuple[Device, ...] = ()
    claims: dict[str, tuple[DType, ...]] = field(default_factory=dict)
    """All that the backend claims, before the pipeline narrows it."""
    declared: bool = False
    """The claims come from a file, and not from the build."""
    excluded: dict[str, str] = field(default_factory=dict)
    """The claimed ops that have nothing to check, with the reason."""
    rehearsal: bool = False
    remarks: tuple[tuple[str, str], ...] = ()
    """What the report should say without blocking, each with its kind: a drained card, a variant left out."""
    no_witness: str = ""
    """Why the session had no witness, if it had none."""
    jobs: tuple[Job, ...] = ()
    unfinished: tuple[str, ...] = ()
    """The jobs that did not reach their end."""
    timings: dict[str, float] = field(default_factory=dict)
    """The seconds that each job took."""
    junit_sha256: str | None = None
    outcomes_sha256: str | None = None
    """The same for two runs that differ only in their times."""

    @property
    def folder(self) -> str:
        return f"{self.session}.{self.shard.index}of{self.shard.count}" if self.shard else self.session

    def pattern(self, test: str) -> str:
        """What `--test` takes to run a result again."""
        whole = (
            job for job in self.jobs if job.open and test.startswith(job.suite) and test == job.stand_in + job.suffix
        )
        return next((f"{job.suite}::{job.target}*" for job in whole), test)


@dataclass(frozen=True)
class PlannedSession:
    name: str
    backend: str


@dataclass(frozen=True, kw_only=True)
class Plan:
    format: int = FORMAT
    origin: Origin
    sessions: tuple[PlannedSession, ...]
    change: Change | None = None
    absent: dict[str, str] = field(default_factory=dict)
    """The optional backends that were left out, and what was looked for."""
