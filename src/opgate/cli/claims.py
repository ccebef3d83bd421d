"""`opgate claims`."""

import sys
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from opgate.claims.drift import SourceClaims
from opgate.claims.forms import Claim
from opgate.claims.tree import read_tree
from opgate.cli.common import pipeline_to_run, show_drift
from opgate.model import DType, Status, UsageError, unknown
from opgate.pipeline.load import pipeline_path
from opgate.plugin import loader
from opgate.report.text import Printer, print_json, say
from opgate.results.files import home
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.workers.process import UnfitError


def main(arguments: Namespace) -> int:
    """List the cells that a backend claims, in a source tree or in its build."""
    if arguments.source and arguments.python:
        raise UsageError("--source and --python exclude each other; keep one")
    if arguments.source:
        return _of_source(arguments, arguments.source)
    return _of_build(arguments)


def _of_build(arguments: Namespace) -> int:
    pipeline = pipeline_to_run(arguments)
    name = arguments.backend
    if name not in pipeline.config.backends:
        raise UsageError(f"{pipeline.path}: {unknown('backend', name, pipeline.config.backends)}")
    if arguments.arch:
        pipeline = pipeline.with_backend(name, replace(pipeline.backend(name), arch=arguments.arch))
    runtime = BackendRuntime(pipeline, name, arguments.python)
    try:
        if not runtime.config.claims and runtime.hardware.detection.status is not Status.USABLE:
            raise UnfitError(runtime.hardware.detection.reason)
        claims = runtime.claims
    except UnfitError as error:
        say(f"opgate: the claims of {name} cannot be read here: {error}; --source reads them from a checkout")
        return 3
    finally:
        runtime.close()
    if not arguments.json:
        _show_as_claims_file(claims)
        return 0
    cells = []
    for op, dtypes in claims.items():
        cells += [{"op": op, "dtype": dtype} for dtype in dtypes]
    print_json({"cells": cells, "findings": []})
    return 0


def source_claims(arguments: Namespace, root: Path) -> SourceClaims:
    """Return what a source tree claims for the command's backend."""
    name = arguments.backend
    arch = arguments.arch or _arch_in_pipeline(arguments)
    source = loader.load(name).source(arch)
    if source is None:
        for_arch = f" for {arch}" if arch else ""
        raise UsageError(f"the {name} plugin describes no source{for_arch}; check --arch, or drop --source")
    return SourceClaims(name, read_tree(root, source, home() / "claims"))


def _of_source(arguments: Namespace, root: Path) -> int:
    claims = source_claims(arguments, root)
    drift = list(claims.drift())
    listed = claims.reading.listed or []
    if arguments.json:
        print_json({"cells": _as_json(claims.cells.values()), "listed": _as_json(listed), "findings": drift})
    else:
        by_op: dict[str, list[DType]] = defaultdict(list)
        for op, dtype in claims.cells:
            by_op[op] += [dtype] if dtype else []
        _show_as_claims_file(by_op)
        show_drift(Printer(sys.stderr), drift)
        say(f"{len(claims.cells)} cells, {len(listed)} list entries, {len(drift)} findings")
    return 1 if any(entry.blocking for entry in drift) else 0


def _arch_in_pipeline(arguments: Namespace) -> str | None:
    """Return the backend's `arch`, if there is a pipeline that gives one. A source tree can be read without."""
    if not arguments.pipeline and not pipeline_path().exists():
        return None
    config = pipeline_to_run(arguments).config.backends.get(arguments.backend)
    return config.arch if config else None


def _as_json(claims: Iterable[Claim]) -> list[dict[str, object]]:
    return [{"op": claim.op, "dtype": claim.dtype, "file": claim.file, "line": claim.line} for claim in claims]


def _show_as_claims_file(claims: Mapping[str, Sequence[DType]]) -> None:
    out = Printer(sys.stdout)
    for op, dtypes in claims.items():
        out.line(f"{op}: [{', '.join(dtypes)}]")
