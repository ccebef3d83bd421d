"""manifest.json: what a session was asked to do, what it ran on, and how it ended."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec

from opgate.model import Build, Cell, Device, DType, FindingKind, Job
from opgate.model.enums import StrEnum
from opgate.model.job import without_round
from opgate.model.own_entry import OwnEntry
from opgate.model.proof import Corruption
from opgate.model.secrets import redact
from opgate.model.trace import Demand
from opgate.results import files
from opgate.results.plan import Change, Origin


@dataclass(frozen=True)
class Selection:
    """The filters of a run. Any filter makes the run's results partial."""

    ops: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    cells: tuple[Cell, ...] = ()
    jobs: tuple[str, ...] = ()
    """With `cells`, what a change touches. `SUITE::*` stands for all of a suite's jobs."""
    also: tuple[str, ...] = ()
    """The cases that aim at other cells, and entered one of `cells` in the baseline."""
    by_baseline: bool = False
    """Existing tests are chosen by the kernels that they entered in the baseline, and not by their markers."""

    def __bool__(self) -> bool:
        return bool(self.ops or self.tests or self.cells or self.jobs)


@dataclass(frozen=True)
class Shard:
    """One part of a session's jobs."""

    index: int
    """From 1."""
    count: int
    split: str = ""
    """Identifies which job is in which shard."""


def folder_name(session: str, shard: Shard | None) -> str:
    """Return the name of the folder of a session, or of one of its shards."""
    if shard:
        return f"{session}.{shard.index}of{shard.count}"
    return session


def parse_folder_name(name: str) -> tuple[str, Shard | None]:
    """Return the session and the shard that `folder_name` gives this name."""
    sharded = re.fullmatch(r"(.+)\.(\d+)of(\d+)", name)
    if sharded:
        return sharded[1], Shard(int(sharded[2]), int(sharded[3]))
    return name, None


def replaced_folders(out: Path, session: str, shard: Shard | None) -> list[Path]:
    """Return the folders whose results a run of a session replaces: its own, and those of any other split."""
    folders = []
    for folder in [out / session, *out.glob(f"{session}.*of*")]:
        is_sibling_shard = shard and folder.name.endswith(f"of{shard.count}")
        if folder.name == folder_name(session, shard) or not is_sibling_shard:
            folders.append(folder)
    return folders


@dataclass(frozen=True, kw_only=True)
class SessionSpec:
    """What a session was asked to do."""

    session: str
    backend: str
    dtype: DType | None
    origin: Origin
    selection: Selection = Selection()
    change: Change | None = None
    shard: Shard | None = None
    python: str | None = None
    """The interpreter, if --python named one."""
    install: tuple[str, ...] = ()
    """What --install named, without its secrets."""
    rehearsal: bool = False
    seed: int | None = None
    """For a session that draws random samples."""
    repeat: int = 1
    """How often each test runs."""

    @property
    def folder(self) -> str:
        """Return the name of the session's folder."""
        return folder_name(self.session, self.shard)


@dataclass(frozen=True, kw_only=True)
class Platform:
    """The build and the devices that a session ran on. Empty if the session could not start."""

    build: Build | None = None
    devices: tuple[Device, ...] = ()
    claims: dict[str, tuple[DType, ...]] = field(default_factory=dict)
    """All that the backend claims, before the pipeline narrows the claims, apart from the `unprobed` ops."""
    unprobed: tuple[str, ...] = ()
    """The ops that have a kernel, and whose dtypes the session had no need to find."""
    refused: dict[str, tuple[DType, ...]] = field(default_factory=dict)
    """By op, the pipeline's dtypes that are not claimed because the kernel refused a trial call."""
    declared: bool = False
    """The claims come from a file, and not from the build."""
    excluded: dict[str, str] = field(default_factory=dict)
    """The claimed ops that have nothing to check, each with the reason."""
    left_out: int = 0
    """How many cases the session would have had, but for the backend's `modes` and `gradients`."""
    no_witness: str = ""
    """Why the session had no witness, if it had none."""
    corruptions: tuple[Corruption, ...] | None = None
    """Those that the witness knows. None in format 1, where zeros made a proof."""
    implementations: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The kernels or overloads that share a cell, by `OP/DTYPE` or by `OP`."""
    workloads: dict[str, list[Demand]] = field(default_factory=dict)
    """The kernels that each trace of the session calls."""
    lacking: tuple[str, ...] = ()
    """The ops of the claims file that the build did not have before any test was imported."""
    entries: tuple[OwnEntry, ...] = ()
    """The entries of the session's own op modules."""
    incomplete_workloads: tuple[str, ...] = ()
    """The traces that lack some of their workload's calls."""
    own_gradients: tuple[str, ...] = ()
    """The torch ops of `own_ops` for which the project's source registers a backward."""
    unread_modules: dict[str, str] = field(default_factory=dict)
    """The project's files that define ops which could not be claimed, each with the reason and the fix."""

    @property
    def ops(self) -> set[str]:
        """Return the ops that the backend is known to have a kernel for."""
        return {*self.claims, *self.refused, *self.unprobed}

    def completed_by(self, other: "Platform") -> "Platform":
        """Return the platform with the claims that only another session of the backend has probed."""
        probed = set(self.unprobed).difference(other.unprobed)
        return replace(
            self,
            claims=self.claims | {op: dtypes for op, dtypes in other.claims.items() if op in probed},
            refused=self.refused | {op: dtypes for op, dtypes in other.refused.items() if op in probed},
            unprobed=tuple(op for op in self.unprobed if op not in probed),
        )

    @property
    def version(self) -> str:
        """Return the framework's version, or nothing if the build is not known."""
        return self.build.version if self.build else ""


class SessionStatus(StrEnum):
    """How far a session has come, or why it could not start."""

    STARTED = "started"
    FINISHED = "finished"
    UNAFFECTED = "unaffected"
    UNSUPPORTED = "unsupported"
    ABSENT = "absent"
    NOT_BUILT = "not_built"
    """The device is there, but this build of the framework leaves the backend out."""
    UNUSABLE = "unusable"

    @property
    def ran(self) -> bool:
        """Return whether the session got as far as running its jobs."""
        return self in (SessionStatus.STARTED, SessionStatus.FINISHED)

    @property
    def is_absent(self) -> bool:
        """Return whether the host or the build lacks the backend."""
        return self in (SessionStatus.ABSENT, SessionStatus.NOT_BUILT)


class Remark(NamedTuple):
    """Something that the report should say: a drained card, a variant left out. Only `nothing_ran` blocks."""

    kind: FindingKind
    message: str


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far a session has come."""

    status: SessionStatus = SessionStatus.STARTED
    reason: str = ""
    """Why the session could not start, or why jobs did not finish."""
    remarks: tuple[Remark, ...] = ()
    started: str = ""
    finished: str = ""
    unfinished: tuple[str, ...] = ()
    """The jobs that did not reach their end."""
    stopped: bool = False
    """The run had reached --max-failures, which is why jobs are unfinished."""
    timings: dict[str, float] = field(default_factory=dict)
    """The seconds that each job took."""
    junit_sha256: str | None = None
    outcomes_sha256: str | None = None
    """The same for two runs that differ only in their times."""


@dataclass(frozen=True)
class Fingerprint:
    """All that decides a session's results besides its plan, as far as can be seen before it runs."""

    settings: str
    code: str
    """A digest of the names, sizes and times of the tests, the programs and the installed packages."""
    data: dict[str, tuple[int, int]]
    """The size and the time of last change of each other file. Tests may write these themselves."""
    variables: dict[str, str] = field(default_factory=dict)
    """One byte of each value's digest: enough to name a variable that has changed, and too little to guess a value."""


@dataclass(frozen=True)
class _StoredJobs:
    status: SessionStatus  # required here, so that a manifest without it is damaged
    jobs: tuple[Job, ...] = ()
    fingerprint: Fingerprint | None = None


def read_jobs(folder: Path) -> tuple[Job, ...]:
    """Return the jobs of the manifest in a session's folder."""
    return files.read_json(folder / files.MANIFEST, _StoredJobs).jobs


@dataclass(frozen=True)
class Manifest:
    """All that a session says of itself. In the file, the keys of the parts stand side by side."""

    spec: SessionSpec
    platform: Platform = field(default_factory=Platform)
    progress: Progress = field(default_factory=Progress)
    jobs: tuple[Job, ...] = ()
    fingerprint: Fingerprint | None = None

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        """Return the manifest in a session's folder."""
        file = files.JsonFile(folder / files.MANIFEST)
        stored = file.decode(_StoredJobs)
        return cls(
            file.decode(SessionSpec), file.decode(Platform), file.decode(Progress), stored.jobs, stored.fingerprint
        )

    def write(self, folder: Path) -> None:
        """Replace the manifest in a session's folder."""
        keys: dict[str, object] = {"format": files.FORMAT}
        for part in (self.spec, self.platform, self.progress):
            keys |= msgspec.to_builtins(part)
        # These quote what a framework or a vendor's tool said.
        keys["reason"] = redact(self.progress.reason)
        keys["no_witness"] = redact(self.platform.no_witness)
        keys["remarks"] = [Remark(kind, redact(message)) for kind, message in self.progress.remarks]
        files.write_json(folder / files.MANIFEST, {**keys, "jobs": self.jobs, "fingerprint": self.fingerprint})

    def pattern(self, test: str) -> str:
        """Return what `--test` takes to run a result again. The result of a whole job stands for all its tests."""
        if test in self._patterns_of_jobs:
            return self._patterns_of_jobs[test]
        name = without_round(test)
        is_round = name != test and any(job.round > 1 and test == f"{name}#{job.round}" for job in self.jobs)
        return name if is_round else test

    @cached_property
    def _patterns_of_jobs(self) -> dict[str, str]:
        return {job.stand_in + job.suffix: f"{job.suite}::{job.target}*" for job in self.jobs if job.open}
