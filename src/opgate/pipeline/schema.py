"""The keys of a pipeline file. Paths stay as they were typed, so that every host computes the same digest."""

from dataclasses import dataclass, field
from typing import Literal

from opgate.model import DType
from opgate.model.word import Word
from opgate.pipeline.document import Count, Name, Positive, Seconds

Devices = Positive | Literal["all"]


@dataclass(frozen=True, kw_only=True)
class Variant:
    env: dict[str, str]
    ops: tuple[str, ...] = ()
    dtypes: tuple[DType, ...] = ()


@dataclass(frozen=True, kw_only=True)
class ToleranceConfig:
    relative: float
    reason: str
    op: tuple[str, ...] = ()
    dtype: tuple[DType, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CiHost:
    runner: tuple[str, ...] = ()
    image: str | None = None
    setup: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CiJob(CiHost):
    options: str | None = None
    shards: Positive = 1


@dataclass(frozen=True, kw_only=True)
class BackendConfig:
    dtypes: tuple[DType, ...]
    ops: tuple[str, ...] = ("*",)
    install: tuple[str, ...] = ()
    python: str | None = None
    arch: Name | None = None
    env: dict[str, str] = field(default_factory=dict)
    claims: str | None = None
    variants: dict[Name, Variant] = field(default_factory=dict)
    tolerances: tuple[ToleranceConfig, ...] = ()
    jobs_per_device: Positive = 1
    ci: CiJob | None = None


@dataclass(frozen=True, kw_only=True)
class AnySuite:
    backends: tuple[Name, ...] = ()
    timeout: Seconds = 120
    devices: Devices = 1


@dataclass(frozen=True, kw_only=True)
class CatalogSuite(AnySuite):
    kind: Literal["catalog"] = "catalog"
    samples: Literal["all", "ordinary"] = "all"
    modules: tuple[str, ...] = ()
    retries: Count = 0


@dataclass(frozen=True, kw_only=True)
class Override:
    timeout: Seconds | None = None
    devices: Devices | None = None


@dataclass(frozen=True, kw_only=True)
class PytestSuite(AnySuite):
    kind: Literal["pytest"] = "pytest"
    paths: tuple[str, ...]
    exclude: tuple[str, ...] = ()
    select: dict[DType, str] = field(default_factory=dict)
    pythonpath: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    setup: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    overrides: dict[str, Override] = field(default_factory=dict)
    retries: Count = 0


@dataclass(frozen=True, kw_only=True)
class CommandSuite(AnySuite):
    kind: Literal["command"] = "command"
    run: tuple[str, ...]
    junit: str | None = None
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    timeout: Seconds = 3600


Suite = CatalogSuite | PytestSuite | CommandSuite


class Evidence(Word):
    PROVEN = "proven"
    REACHED = "reached"
    NONE = "none"


@dataclass(frozen=True, kw_only=True)
class ChangedLines:
    reports: tuple[str, ...]
    since: str
    floor: float = 90


@dataclass(frozen=True, kw_only=True)
class GateConfig:
    require: tuple[Name, ...] = ()
    coverage: float | dict[Name, float] = 0
    evidence: Evidence = Evidence.PROVEN
    flaky: Literal["warn", "fail"] = "warn"
    changed_lines: ChangedLines | None = None

    def floor(self, backend: str) -> float:
        return self.coverage.get(Name(backend), 0) if isinstance(self.coverage, dict) else self.coverage


@dataclass(frozen=True, kw_only=True)
class Config:
    version: Literal[1]
    framework: Literal["paddle", "torch"]
    source: str | None = None
    backends: dict[Name, BackendConfig]
    suites: dict[Name, Suite] = field(default_factory=lambda: {Name("catalog"): CatalogSuite()})
    gate: GateConfig = GateConfig()
    waivers: str | None = None
    timings: str | None = None
    ci: CiHost = CiHost()
