"""The keys of a pipeline file. Paths stay as they were typed, so that every host computes the same digest.

Stored results hold that digest, so a new key must not change the digest of a file that does not use the key.
"""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from opgate.document.types import ADDED_KEY, ByKind, Name, Positive
from opgate.model import DType, matches
from opgate.model.enums import StrEnum
from opgate.suites import KINDS
from opgate.suites.base import Suite


@dataclass(frozen=True, kw_only=True)
class Variant:
    """An environment in which some tests run once more."""

    env: dict[str, str]
    ops: tuple[str, ...] = ()
    dtypes: tuple[DType, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ToleranceConfig:
    """A wider tolerance for some of the catalog's cells."""

    relative: float
    reason: str
    op: tuple[str, ...] = ()
    dtype: tuple[DType, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CiHost:
    """Where the jobs of an exported workflow run."""

    runner: tuple[str, ...] = ()
    image: str | None = None
    setup: tuple[str, ...] = ()
    timeout: Positive | None = None
    """For each job, in minutes."""


@dataclass(frozen=True, kw_only=True)
class CiJob(CiHost):
    """Where one backend's jobs run, and in how many shards."""

    options: str | None = None
    shards: Positive = 1


@dataclass(frozen=True, kw_only=True)
class BackendConfig:
    """One entry of `backends`."""

    dtypes: tuple[DType, ...]
    ops: tuple[str, ...] = ("*",)
    own_ops: tuple[str, ...] | None = field(default=None, metadata=ADDED_KEY)
    modes: tuple[Name, ...] = field(default=(), metadata=ADDED_KEY)
    gradients: bool = field(default=True, metadata=ADDED_KEY)
    install: tuple[str, ...] = ()
    python: str | None = None
    prefer_python: str | None = field(default=None, metadata=ADDED_KEY)
    arch: Name | None = None
    env: dict[str, str] = field(default_factory=dict)
    claims: str | None = None
    variants: dict[Name, Variant] = field(default_factory=dict)
    tolerances: tuple[ToleranceConfig, ...] = ()
    jobs_per_device: Positive = 1
    ci: CiJob | None = None


AnySuite = Annotated[Suite, ByKind(KINDS)]


def _default_suites() -> dict[Name, Suite]:
    return {Name("catalog"): ByKind(KINDS).load("catalog")()}


class EvidenceLevel(StrEnum):
    """How much evidence a run gathers."""

    PROVEN = "proven"
    REACHED = "reached"
    NONE = "none"


@dataclass(frozen=True, kw_only=True)
class ChangedLines:
    """The floor for the line coverage of a change."""

    reports: tuple[str, ...]
    since: str
    floor: float = 90


@dataclass(frozen=True, kw_only=True)
class GateConfig:
    """The `gate` section."""

    require: tuple[Name, ...] = ()
    coverage: float | dict[Name, float | dict[str, float]] = 0
    evidence: EvidenceLevel = EvidenceLevel.PROVEN
    flaky: Literal["warn", "fail"] = "warn"
    changed_lines: ChangedLines | None = None

    def floors(self, backend: str) -> dict[str, float]:
        """Return the percentages of its claims that a backend must prove, by globs of the framework's version."""
        given = self.coverage.get(Name(backend), 0) if isinstance(self.coverage, dict) else self.coverage
        return given if isinstance(given, dict) else {"*": given}

    def floor(self, backend: str, version: str) -> float:
        """Return a backend's first floor for a version. A version that no glob names gets the highest."""
        floors = self.floors(backend)
        for build, floor in floors.items():
            if matches(version, [build]):
                return floor
        return max(floors.values())


@dataclass(frozen=True, kw_only=True)
class ChangeRule:
    """What a change to some files selects, where opgate cannot tell from the source."""

    paths: tuple[str, ...]
    ops: tuple[str, ...] = ()
    suites: tuple[Name, ...] = ()
    nothing: bool = False


@dataclass(frozen=True, kw_only=True)
class Config:
    """The whole file."""

    version: Literal[1]
    framework: Literal["paddle", "torch"]
    source: str | None = None
    backends: dict[Name, BackendConfig]
    suites: dict[Name, AnySuite] = field(default_factory=_default_suites)
    gate: GateConfig = GateConfig()
    waivers: tuple[str, ...] = ()
    timings: str | None = None
    ci: CiHost = CiHost()
    history: str | None = None
    changes: tuple[ChangeRule, ...] = ()
