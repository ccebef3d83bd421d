import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from opgate.claims.drift import SourceClaims
from opgate.claims.tree import read_tree
from opgate.cli.common import pipeline_path, pipeline_to_run, show_drift
from opgate.model import DType, Status, UsageError, unknown
from opgate.pipeline.document import Name
from opgate.pipeline.schema import BackendConfig
from opgate.plugin import loader
from opgate.report.progress import say
from opgate.report.text import Printer, print_json
from opgate.results.files import home
from opgate.run.bench import Bench
from opgate.run.worker import UnfitError


def main(arguments: Namespace) -> int:
    if arguments.source and arguments.python:
        raise UsageError("--source and --python exclude each other; keep one")
    return _of_source(arguments, arguments.source) if arguments.source else _of_build(arguments)


def _of_build(arguments: Namespace) -> int:
    pipeline, name = pipeline_to_run(arguments), arguments.backend
    if name not in pipeline.config.backends:
        raise UsageError(f"{pipeline.path}: {unknown('backend', name, pipeline.config.backends)}")
    bench = Bench(pipeline, name, arguments.python, say)
    bench.config = replace(bench.config, arch=arguments.arch or bench.config.arch)
    try:
        if not bench.config.claims and bench.detection.status is not Status.USABLE:
            raise UnfitError(bench.detection.reason)
        claims = bench.claims
    except UnfitError as error:
        say(f"opgate: the claims of {name} cannot be read here: {error}; --source reads them from a checkout")
        return 3
    finally:
        bench.close()
    if arguments.json:
        print_json({"cells": [{"op": op, "dtype": dtype} for op in claims for dtype in claims[op]], "findings": []})
    else:
        _show(claims)
    return 0


def _of_source(arguments: Namespace, root: Path) -> int:
    name, arch = arguments.backend, arguments.arch
    if not arch and (arguments.pipeline or pipeline_path(arguments).exists()):
        arch = pipeline_to_run(arguments).config.backends.get(Name(name), BackendConfig(dtypes=())).arch
    if (source := loader.load(name).source(arch)) is None:
        raise UsageError(
            f"the {name} plugin describes no source{f' for {arch}' * bool(arch)}; check --arch, or drop --source"
        )
    claims = SourceClaims(name, read_tree(root, source, home() / "claims"))
    drift, listed = list(claims.drift()), claims.reading.listed or []
    if arguments.json:
        cells, entries = (
            [{"op": each.op, "dtype": each.dtype, "file": each.file, "line": each.line} for each in some]
            for some in (claims.cells.values(), listed)
        )
        print_json({"cells": cells, "listed": entries, "findings": drift})
    else:
        by_op: dict[str, tuple[DType, ...]] = {}
        for op, dtype in claims.cells:
            by_op[op] = (*by_op.get(op, ()), *filter(None, [dtype]))
        _show(by_op)
        show_drift(Printer(sys.stderr), drift)
        say(f"{len(claims.cells)} cells, {len(listed)} list entries, {len(drift)} findings")
    return int(any(each.blocking for each in drift))


def _show(claims: dict[str, tuple[DType, ...]]) -> None:
    """As a claims file."""
    for op, dtypes in claims.items():
        Printer(sys.stdout).line(f"{op}: [{', '.join(dtypes)}]")
