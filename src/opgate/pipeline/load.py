"""A validated pipeline, and the sessions that follow from it."""

import dataclasses
import hashlib
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec

from opgate.model import DType, UsageError, unknown
from opgate.pipeline.document import Document, Name
from opgate.pipeline.schema import BackendConfig, Config, GateConfig, Suite
from opgate.pipeline.waivers import Waiver, load_waivers

DEFAULT_PIPELINE = Path("pipelines/default.yaml")


@dataclass(frozen=True)
class Session:
    name: str
    backend: str
    dtype: DType | None
    suites: tuple[str, ...]


@dataclass(frozen=True)
class Pipeline:
    path: Path
    config: Config
    waivers: tuple[Waiver, ...] = ()

    def resolve(self, path: str) -> Path:
        # Not Path.resolve: following the link to a virtual environment's interpreter would leave the environment.
        return self.path.absolute().parent / Path(path).expanduser()

    def backend(self, name: str) -> BackendConfig:
        return self.config.backends[Name(name)]

    def suite(self, name: str) -> Suite:
        return self.config.suites[Name(name)]

    @cached_property
    def digest(self) -> str:
        """Identifies what runs. The gate section and the waivers are left out: they may change afterwards."""
        what_runs = dataclasses.replace(self.config, gate=GateConfig(), waivers=None)
        return hashlib.sha256(msgspec.json.encode(what_runs, order="deterministic")).hexdigest()

    @cached_property
    def sessions(self) -> dict[str, Session]:
        return {session.name: session for session in _sessions(self.config)}

    def select(self, names: Iterable[str]) -> list[Session]:
        """The sessions of these names. A backend's name stands for all of its sessions."""
        chosen: dict[str, Session] = {}
        for name in names:
            found = {key: each for key, each in self.sessions.items() if name.lower() in _spellings(each)}
            if not found:
                raise UsageError(unknown("session", name, self.sessions))
            chosen |= found
        return list(chosen.values())

    def requires(self, session: Session) -> bool:
        return not _spellings(session).isdisjoint(self.config.gate.require)

    def requires_dtype(self, session: Session) -> bool:
        """Whether the session is required by its own name, and not just through its backend."""
        return not (_spellings(session) - {session.backend}).isdisjoint(self.config.gate.require)


def _spellings(session: Session) -> set[str]:
    long_name = f"{session.backend}_{session.dtype.long_name}" if session.dtype else session.name
    return {session.backend, session.name, long_name}


def _sessions(config: Config) -> Iterator[Session]:
    for backend, settings in config.backends.items():
        suites = tuple(name for name, suite in config.suites.items() if not suite.backends or backend in suite.backends)
        for dtype in settings.dtypes if suites else ():
            yield Session(f"{backend}_{dtype}", backend, dtype, suites)


def load_pipeline(path: Path, installed: Collection[str] | None = None) -> Pipeline:
    """Read and check a pipeline. Give the `installed` backends unless no plugin is needed, as in the gate."""
    if not path.exists():
        raise UsageError(f"there is no pipeline at {path}; name one with --pipeline, or write one with `opgate init`")
    document = Document(path)
    pipeline = Pipeline(path, document.read(Config))
    _check_backends(document, pipeline, installed)
    _check_suites(document, pipeline.config)
    _check_gate(document, pipeline)
    if pipeline.config.waivers is None:
        return pipeline
    waivers = path.parent / pipeline.config.waivers
    if not waivers.is_file():
        document.fail(("waivers",), f"there is no file {waivers}; create it, or drop the `waivers` key")
    return dataclasses.replace(pipeline, waivers=load_waivers(waivers))


def _check_backends(document: Document, pipeline: Pipeline, installed: Collection[str] | None) -> None:
    if not pipeline.config.backends:
        document.fail(("backends",), "there is no backend; add one, such as `cpu: {dtypes: [fp32]}`")
    for name, backend in pipeline.config.backends.items():
        where = ("backends", name)
        if installed is not None and name not in installed:
            document.fail(where, f"{unknown('backend', name, installed)} (or install its plugin)")
        if not backend.dtypes or len(set(backend.dtypes)) < len(backend.dtypes):
            document.fail((*where, "dtypes"), "list each dtype once, and at least one")
        if not backend.ops:
            document.fail((*where, "ops"), "`ops` is empty; list some, or drop the key")
        if backend.install and backend.python:
            document.fail((*where, "python"), "`install` and `python` exclude each other; keep one")
        if backend.claims and not pipeline.resolve(backend.claims).is_file():
            document.fail((*where, "claims"), f"there is no file {backend.claims} beside the pipeline; create it")
        for variant, settings in backend.variants.items():
            _check_name(document, (*where, "variants", variant))
            if not settings.env or not set(settings.dtypes) <= set(backend.dtypes):
                document.fail((*where, "variants", variant), f"a variant needs `env`, and only dtypes that {name} has")
        if not any(session.backend == name for session in pipeline.sessions.values()):
            document.fail(where, f"no suite runs on {name}; add it to a suite's `backends`")


def _check_name(document: Document, where: tuple[str, ...]) -> None:
    if not re.fullmatch(r"\w[\w-]*", where[-1]):
        document.fail(where, f"a name holds only letters, digits, _ and -; rename {where[-1]!r}")


def _check_suites(document: Document, config: Config) -> None:
    dtype_names = {spelling for dtype in DType for spelling in (dtype.value, dtype.long_name)}
    for name, suite in config.suites.items():
        where = ("suites", name)
        if name in dtype_names:
            document.fail(where, f"a suite may not be named like a dtype; rename {name!r}")
        _check_name(document, where)
        for backend in suite.backends:
            if backend not in config.backends:
                document.fail((*where, "backends"), unknown("backend", backend, config.backends))


def _check_gate(document: Document, pipeline: Pipeline) -> None:
    gate, backends = pipeline.config.gate, pipeline.config.backends
    for n, name in enumerate(gate.require):
        if not any(name in _spellings(session) for session in pipeline.sessions.values()):
            document.fail(("gate", "require", n), unknown("backend or session", name, [*backends, *pipeline.sessions]))
    for name in gate.coverage if isinstance(gate.coverage, dict) else ():
        if name not in backends:
            document.fail(("gate", "coverage", name), unknown("backend", name, backends))
    if not all(0 <= gate.floor(name) <= 100 for name in backends):
        document.fail(("gate", "coverage"), "coverage is a percentage; give a number from 0 to 100")
