"""Finds and reads a pipeline file, and checks what its types alone do not say."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec

from opgate.document.reader import Document
from opgate.document.types import Name
from opgate.model import DType, UsageError, unknown
from opgate.model.secrets import declare_secrets
from opgate.pipeline.check import Check
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import BackendConfig, Config
from opgate.pipeline.waivers import Waiver, load_waivers
from opgate.results import files

DEFAULT_PIPELINE = Path("pipelines/default.yaml")


def pipeline_path(flag: Path | None = None, configured: str | os.PathLike[str] = "") -> Path:
    """Return the pipeline to use: that of --pipeline, OPGATE_PIPELINE, the noxfile or tox.ini, or the default."""
    return Path(flag or os.environ.get("OPGATE_PIPELINE") or configured or DEFAULT_PIPELINE)


def load_pipeline(path: Path, installed: Collection[str] | None = None) -> Pipeline:
    """Read and check a pipeline. Give the `installed` backends unless no plugin is needed, as in the gate."""
    if not path.exists():
        raise UsageError(f"there is no pipeline at {path}; name one with --pipeline, or write one with `opgate init`")
    if path.name == files.CHECK:
        return Pipeline.of_check(files.read_json(path, Check), path)
    document = Document(path)
    pipeline = Pipeline(path, document.read(Config))
    declare_secrets(_settings(pipeline.config))
    if not pipeline.config.backends:
        document.fail(("backends",), "there is no backend; add one, such as `cpu: {dtypes: [fp32]}`")
    for name in pipeline.config.backends:
        _check_backend(document, pipeline, name, installed)
    for name in pipeline.config.suites:
        _check_suite(document, pipeline.config, name)
    _check_gate(document, pipeline)
    _check_change_rules(document, pipeline.config)
    waivers: list[Waiver] = []
    sources: list[str] = []
    for file_name in pipeline.config.waivers:
        file = path.parent / file_name
        if not file.is_file():
            document.fail(("waivers",), f"there is no file {file}; create it, or drop the `waivers` key")
        waivers += load_waivers(file)
        sources += [os.path.normpath(file)] * (len(waivers) - len(sources))
    return dataclasses.replace(pipeline, waivers=tuple(waivers), waiver_sources=tuple(sources))


def _settings(config: Config) -> Iterator[tuple[str, str]]:
    """Yield each variable that a pipeline sets, and without a name each other text, which may hold a URL."""
    pending: list[tuple[str, object]] = [("", msgspec.to_builtins(config))]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str):
            yield "", value
        elif isinstance(value, list | tuple):
            pending += [("", item) for item in value]
        elif isinstance(value, dict):
            pending += value.items()
            if key == "env":
                yield from ((name, text) for name, text in value.items() if isinstance(text, str))


def _check_backend(document: Document, pipeline: Pipeline, name: str, installed: Collection[str] | None) -> None:
    backend = pipeline.backend(name)
    where = ("backends", name)
    if installed is not None and name not in installed:
        document.fail(where, f"{unknown('backend', name, installed)} (or install its plugin)")
    if not backend.dtypes or len(set(backend.dtypes)) < len(backend.dtypes):
        document.fail((*where, "dtypes"), "list each dtype once, and at least one")
    document.refuse_empty(where, backend, "ops", "modes")
    for position, tolerance in enumerate(backend.tolerances):
        document.refuse_empty((*where, "tolerances", position), tolerance, "op", "dtype")
    if backend.install and backend.python:
        document.fail((*where, "python"), "`install` and `python` exclude each other; keep one")
    if backend.python and backend.prefer_python:
        document.fail((*where, "prefer_python"), "`python` and `prefer_python` exclude each other; keep one")
    if backend.claims and backend.own_ops is not None:
        document.fail((*where, "own_ops"), "`claims` and `own_ops` exclude each other; keep one")
    if backend.claims and not pipeline.resolve(backend.claims).is_file():
        document.fail((*where, "claims"), f"there is no file {backend.claims} beside the pipeline; create it")
    _check_variants(document, name, backend)
    if not any(session.backend == name for session in pipeline.sessions.values()):
        document.fail(where, f"no suite runs on {name}; add it to a suite's `backends`")


def _check_variants(document: Document, backend_name: str, backend: BackendConfig) -> None:
    for name, variant in backend.variants.items():
        where = ("backends", backend_name, "variants", name)
        _check_name(document, where)
        document.refuse_empty(where, variant, "ops", "dtypes")
        if not variant.env or not set(variant.dtypes) <= set(backend.dtypes):
            document.fail(where, f"a variant needs `env`, and only dtypes that {backend_name} has")


def _check_name(document: Document, where: tuple[str, ...]) -> None:
    if not re.fullmatch(r"\w[\w-]*", where[-1]):
        document.fail(where, f"a name holds only letters, digits, _ and -; rename {where[-1]!r}")


def _check_suite(document: Document, config: Config, name: Name) -> None:
    suite = config.suites[name]
    where = ("suites", name)
    if any(name in (dtype.value, dtype.long_name) for dtype in DType):
        document.fail(where, f"a suite may not be named like a dtype; rename {name!r}")
    _check_name(document, where)
    document.refuse_empty(where, suite, "backends")
    dtypes: set[DType] = set()
    for backend in suite.backends or config.backends:
        if backend not in config.backends:
            document.fail((*where, "backends"), unknown("backend", backend, config.backends))
        dtypes.update(config.backends[backend].dtypes)
    for problem in suite.problems(dtypes):
        document.fail((*where, *problem.key), problem.message)


def _check_change_rules(document: Document, config: Config) -> None:
    for position, rule in enumerate(config.changes):
        where = ("changes", position)
        document.refuse_empty(where, rule, "paths")
        if bool(rule.ops or rule.suites) == rule.nothing:
            document.fail(where, "say what these paths select: `ops` or `suites`, or else `nothing: true`")
        for suite in rule.suites:
            if suite not in config.suites:
                document.fail((*where, "suites"), unknown("suite", suite, config.suites))


def _check_gate(document: Document, pipeline: Pipeline) -> None:
    gate = pipeline.config.gate
    backends = pipeline.config.backends
    for position, name in enumerate(gate.require):
        if not any(name in session.spellings for session in pipeline.sessions.values()):
            message = unknown("backend or session", name, [*backends, *pipeline.sessions])
            document.fail(("gate", "require", position), message)
    if isinstance(gate.coverage, dict):
        for name in gate.coverage:
            if name not in backends:
                document.fail(("gate", "coverage", name), unknown("backend", name, backends))
    for name in backends:
        floors = gate.floors(name).values()
        if not floors or not all(0 <= floor <= 100 for floor in floors):
            document.fail(("gate", "coverage"), "coverage is a percentage; give a number from 0 to 100")
