"""Reads a pipeline file, and checks what its types alone do not say."""

import dataclasses
import re
from collections.abc import Collection
from pathlib import Path

from opgate.model import DType, UsageError, unknown
from opgate.pipeline.document import Document, Name
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.schema import CommandSuite, Config, PytestSuite
from opgate.pipeline.waivers import load_waivers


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
        document.refuse_empty(where, backend, "ops")
        for n, tolerance in enumerate(backend.tolerances):
            document.refuse_empty((*where, "tolerances", n), tolerance, "op", "dtype")
        if backend.install and backend.python:
            document.fail((*where, "python"), "`install` and `python` exclude each other; keep one")
        if backend.claims and not pipeline.resolve(backend.claims).is_file():
            document.fail((*where, "claims"), f"there is no file {backend.claims} beside the pipeline; create it")
        for variant, settings in backend.variants.items():
            _check_name(document, (*where, "variants", variant))
            document.refuse_empty((*where, "variants", variant), settings, "ops", "dtypes")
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
        document.refuse_empty(where, suite, "backends")
        if isinstance(suite, PytestSuite) and not suite.paths:
            document.fail((*where, "paths"), "`paths` is empty; list files, folders or globs")
        if isinstance(suite, CommandSuite):
            _check_command(document, where, suite)
        dtypes = {dtype for each in suite.backends or config.backends for dtype in _dtypes(config, each)}
        for dtype in suite.select if isinstance(suite, PytestSuite) else ():
            if dtypes and dtype not in dtypes:
                document.fail((*where, "select", dtype), f"no backend of this suite has {dtype}; add it to `dtypes`")
        for backend in suite.backends:
            if backend not in config.backends:
                document.fail((*where, "backends"), unknown("backend", backend, config.backends))


def _dtypes(config: Config, backend: Name) -> tuple[DType, ...]:
    return config.backends[backend].dtypes if backend in config.backends else ()


def _check_command(document: Document, where: tuple[str, ...], suite: CommandSuite) -> None:
    if len(suite.run) == 1 and " " in suite.run[0] and "/" not in suite.run[0].split()[0]:
        document.fail((*where, "run"), 'no shell reads `run`; write it as a list: [ctest, --output-junit, "{junit}"]')
    if not suite.run or not (suite.junit or any("{junit}" in word for word in suite.run)):
        document.fail((*where, "run"), 'say where the report is: pass "{junit}" in `run`, or give a `junit` glob')


def _check_gate(document: Document, pipeline: Pipeline) -> None:
    gate, backends = pipeline.config.gate, pipeline.config.backends
    for n, name in enumerate(gate.require):
        if not any(name in session.spellings for session in pipeline.sessions.values()):
            document.fail(("gate", "require", n), unknown("backend or session", name, [*backends, *pipeline.sessions]))
    for name in gate.coverage if isinstance(gate.coverage, dict) else ():
        if name not in backends:
            document.fail(("gate", "coverage", name), unknown("backend", name, backends))
    if not all(0 <= gate.floor(name) <= 100 for name in backends):
        document.fail(("gate", "coverage"), "coverage is a percentage; give a number from 0 to 100")
