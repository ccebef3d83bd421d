"""A pipeline, and the sessions that follow from it."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path

import msgspec

from opgate.document.types import ADDED_KEY, Name
from opgate.model import DType, UsageError, unknown
from opgate.model.folders import Folders
from opgate.pipeline.check import Check
from opgate.pipeline.schema import BackendConfig, CiHost, Config, GateConfig
from opgate.pipeline.waivers import Waiver
from opgate.suites.base import Suite


@dataclass(frozen=True)
class Session:
    """The suites that run together on one backend: those of one dtype, or one that is not split by dtype."""

    name: str
    backend: str
    dtype: DType | None
    suites: tuple[str, ...]

    @property
    def description(self) -> str:
        """Return the line that nox and tox show for the session."""
        text = f"Run {', '.join(self.suites)} on {self.backend}"
        if self.dtype:
            text += f" in {self.dtype}"
        return f"{text}."

    @property
    def own_names(self) -> set[str]:
        """Return the names that select this session alone."""
        if self.dtype:
            return {self.name, f"{self.backend}_{self.dtype.long_name}"}
        return {self.name}

    @property
    def spellings(self) -> set[str]:
        """Return all the names that select the session."""
        return {self.backend, *self.own_names}


@dataclass(frozen=True)
class Pipeline:
    """A pipeline file that has been read and checked, with its waivers."""

    path: Path
    config: Config
    waivers: tuple[Waiver, ...] = ()
    waiver_sources: tuple[str, ...] = ()
    """The file of each waiver."""
    assumed_digest: str = ""
    """Takes the place of the digest, so that the results of another pipeline can be read as a baseline."""
    check: Check | None = None
    """What the pipeline was made from, if `opgate check` made it."""

    @classmethod
    def of_check(cls, check: Check, path: Path) -> "Pipeline":
        """Return the pipeline of an `opgate check`, which is kept at `path`."""
        return cls(path, check.config, check=check)

    @classmethod
    def empty(cls) -> "Pipeline":
        """Return a pipeline that demands nothing, by which bare JUnit reports are judged."""
        return cls(Path(), Config(version=1, framework="paddle", backends={}, suites={}))

    def resolve(self, path: str) -> Path:
        """Return a path that is relative to the pipeline file."""
        return Folders(self.path, None).resolve(path)

    @property
    def waiver_files(self) -> list[Path]:
        """Return the files that hold the waivers."""
        return [self.resolve(file) for file in self.config.waivers]

    @property
    def history(self) -> Path | None:
        """Return the file to which each full gate adds its run."""
        return self.resolve(self.config.history) if self.config.history else None

    @property
    def written_by_gate(self) -> list[Path]:
        """Return the history and SQLite's journal beside it. They may lie in the checkout, and are no change to it."""
        return [self.history, Path(f"{self.history}-journal")] if self.history else []

    @property
    def source(self) -> Path | None:
        """Return the framework's source tree. Each host may keep it elsewhere, so the environment can say where."""
        moved = os.environ.get("OPGATE_SOURCE")
        if moved:
            return Path(moved).absolute()
        if self.config.source:
            return self.resolve(self.config.source)
        return None

    @property
    def folders(self) -> Folders:
        """Return the folders in which suites' paths are looked for."""
        return Folders(self.path, self.source)

    def backend(self, name: str) -> BackendConfig:
        """Return a backend's settings."""
        return self.config.backends[Name(name)]

    def with_backend(self, name: str, backend: BackendConfig) -> "Pipeline":
        """Return the pipeline with other settings for one backend."""
        return replace(self, config=replace(self.config, backends={**self.config.backends, Name(name): backend}))

    def suite(self, name: str) -> Suite:
        """Return the suite of this name."""
        return self.config.suites[Name(name)]

    @cached_property
    def digest(self) -> str:
        """Return a hash of what runs. The gate section and the waivers are left out: they may change afterwards."""
        if self.assumed_digest:
            return self.assumed_digest
        backends = {name: replace(backend, ci=None) for name, backend in self.config.backends.items()}
        config = replace(self.config, backends=backends, gate=GateConfig(), ci=CiHost())
        what_runs = msgspec.to_builtins(config, order="deterministic")
        what_runs["waivers"] = None
        del what_runs["history"], what_runs["changes"], what_runs["ci"]["timeout"]
        for section in ("backends", "suites"):
            for name, entry in getattr(self.config, section).items():
                for key in fields(entry):
                    if key.metadata == ADDED_KEY and getattr(entry, key.name) == key.default:
                        del what_runs[section][name][key.name]
        return hashlib.sha256(msgspec.json.encode(what_runs)).hexdigest()

    @cached_property
    def sessions(self) -> dict[str, Session]:
        """Return the sessions by name, in the order in which they run."""
        sessions = {}
        for backend in self.config.backends:
            for session in self._sessions_of(backend):
                sessions[session.name] = session
        return sessions

    def select(self, names: Iterable[str]) -> list[Session]:
        """Return the sessions of these names. A backend's name stands for all of its sessions."""
        chosen: dict[str, Session] = {}
        for name in names:
            found = {key: session for key, session in self.sessions.items() if name.lower() in session.spellings}
            if not found:
                raise UsageError(unknown("session", name, self.sessions))
            chosen |= found
        return list(chosen.values())

    def requires(self, session: Session) -> bool:
        """Return whether `gate.require` names the session or its backend."""
        return not session.spellings.isdisjoint(self.config.gate.require)

    def requires_dtype(self, session: Session) -> bool:
        """Return whether the session is required by its own name, and not just through its backend."""
        return not session.own_names.isdisjoint(self.config.gate.require)

    def _sessions_of(self, backend: Name) -> Iterator[Session]:
        suites = {}
        for name, suite in self.config.suites.items():
            if not suite.backends or backend in suite.backends:
                suites[name] = suite
        for dtype in self.backend(backend).dtypes:
            joined = tuple(name for name, suite in suites.items() if dtype in suite.session_dtypes())
            if joined:
                yield Session(f"{backend}_{dtype}", backend, dtype, joined)
        for name, suite in suites.items():
            if not suite.session_dtypes():
                yield Session(f"{backend}_{name}", backend, None, (name,))
