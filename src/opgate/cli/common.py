"""What several commands read from their arguments."""

import os
from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from opgate.model import Drift
from opgate.pipeline.load import load_pipeline
from opgate.pipeline.pipeline import DEFAULT_PIPELINE, Pipeline
from opgate.plugin.loader import installed
from opgate.report.text import Printer


def pipeline_path(arguments: Namespace) -> Path:
    return Path(arguments.pipeline or os.environ.get("OPGATE_PIPELINE") or DEFAULT_PIPELINE)


def pipeline_to_run(arguments: Namespace) -> Pipeline:
    return load_pipeline(pipeline_path(arguments), installed())


def pipeline_to_judge(arguments: Namespace) -> Pipeline:
    """Judging needs no plugin."""
    return load_pipeline(pipeline_path(arguments))


def show_drift(out: Printer, drift: Iterable[Drift]) -> None:
    for each in sorted(drift, key=lambda each: each.blocking):
        out.line((each.kind, "red" if each.blocking else "dim"), f": {each.message}")
