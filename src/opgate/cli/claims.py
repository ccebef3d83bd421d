import sys
from argparse import Namespace

from opgate.cli.common import pipeline_to_run
from opgate.model import Status, UsageError, unknown
from opgate.report.text import Printer, print_json
from opgate.run.lab import Lab, Options
from opgate.run.worker import UnfitError


def main(arguments: Namespace) -> int:
    pipeline, name = pipeline_to_run(arguments), arguments.backend
    if name not in pipeline.config.backends:
        raise UsageError(f"{pipeline.path}: {unknown('backend', name, pipeline.config.backends)}")
    with Lab(pipeline, Options(python=arguments.python)) as lab:
        bench = lab.bench(name)
        try:
            if not bench.config.claims and bench.detection.status is not Status.USABLE:
                raise UnfitError(bench.detection.reason)
            claims = bench.claims
        except UnfitError as error:
            Printer(sys.stderr).line(f"opgate: the claims of {name} cannot be read here: {error}")
            return 3
    if arguments.json:
        print_json({"cells": [{"op": op, "dtype": dtype} for op in claims for dtype in claims[op]], "findings": []})
    else:
        for op, dtypes in claims.items():
            Printer(sys.stdout).line(f"{op}: [{', '.join(dtypes)}]")
    return 0
