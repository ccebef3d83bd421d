"""A pipeline, and the sessions that follow from it."""

import dataclasses
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from opgate.model import DType, UsageError, unknown
from opgate.pipeline.document import Name
from opgate.pipeline.schema import BackendConfig, CatalogSuite, CiHost, Config, GateConfig, PytestSuite, Suite
from opgate.pipeline.waivers import Waiver

DEFAULT_PIPELINE = Path("pipelines/default.yaml")


@dataclass(frozen=True)
class Session:
    name: str
    backend: str
    dtype: DType | None
    suites: tuple[str, ...]

    @property
    def description(self) -> str:
        return f"Run {', '.join(self.suites)} on {self.backend}" + (f" in {self.dtype}." if self.dtype else ".")

    @property
    def spellings(self) -> set[str]:
        """The names that select it."""
        return {self.backend, self.name, f"{self.backend}_{self.dtype.long_name}" if self.dtype else self.name}


@dataclass(frozen=True)
class Pipeline:
    path: Path
    config: Config
    waivers: tuple[Waiver, ...] = ()

    def resolve(self, path: str) -> Path:
        # Not Path.resolve: following the link to a virtual environment's interpreter would leave the environment.
        return self.path.absolute().parent / Path(path).expanduser()

    @property
    def source(self) -> Path | None:
        """The framework's source tree. Each host may keep it elsewhere, so the environment can say where."""
        if moved := os.environ.get("OPGATE_SOURCE"):
            return Path(moved).absolute()
        return self.resolve(self.config.source) if self.config.source else None

    def locate(self, path: str) -> Path:
        """A suite's path: beside the pipeline file, or else in the source tree."""
        beside = self.resolve(path)
        return self.source / path if self.source and not beside.exists() else beside

    def backend(self, name: str) -> BackendConfig:
        return self.config.backends[Name(name)]

    def suite(self, name: str) -> Suite:
        return self.config.suites[Name(name)]

    @cached_property
    def digest(self) -> str:
        """Identifies what runs. The gate section and the waivers are left out: they may change afterwards."""
        backends = {name: dataclasses.replace(each, ci=None) for name, each in self.config.backends.items()}
        what_runs = dataclasses.replace(self.config, backends=backends, gate=GateConfig(), waivers=None, ci=CiHost())
        return hashlib.sha256(msgspec.json.encode(what_runs, order="deterministic")).hexdigest()

    @cached_property
    def sessions(self) -> dict[str, Session]:
        return {session.name: session for session in _sessions(self.config)}

    def select(self, names: Iterable[str]) -> list[Session]:
        """The sessions of these names. A backend's name stands for all of its sessions."""
        chosen: dict[str, Session] = {}
        for name in names:
            found = {key: each for key, each in self.sessions.items() if name.lower() in each.spellings}
            if not found:
                raise UsageError(unknown("session", name, self.sessions))
            chosen |= found
        return list(chosen.values())

    def requires(self, session: Session) -> bool:
        return not session.spellings.isdisjoint(self.config.gate.require)

    def requires_dtype(self, session: Session) -> bool:
        """Whether the session is required by its own name, and not just through its backend."""
        return not (session.spellings - {session.backend}).isdisjoint(self.config.gate.require)


def _sessions(config: Config) -> Iterator[Session]:
    for backend, settings in config.backends.items():
        suites = {name: suite for name, suite in config.suites.items() if backend in (suite.backends or [backend])}
        for dtype in settings.dtypes:
            if joined := tuple(name for name, suite in suites.items() if dtype in _split_by(suite)):
                yield Session(f"{backend}_{dtype}", backend, dtype, joined)
        yield from (
            Session(f"{backend}_{name}", backend, None, (name,)) for name in suites if not _split_by(suites[name])
        )


def _split_by(suite: Suite) -> Collection[DType]:
    """The dtypes whose sessions a suite joins. With none, it has a session of its own."""
    return tuple(DType) if isinstance(suite, CatalogSuite) else suite.select if isinstance(suite, PytestSuite) else ()
