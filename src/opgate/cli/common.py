"""What several commands share."""

from argparse import Namespace
from collections.abc import Iterable

from opgate.model import Drift
from opgate.pipeline.load import load_pipeline, pipeline_path
from opgate.pipeline.pipeline import Pipeline
from opgate.plugin.loader import installed
from opgate.report.text import Printer


def pipeline_to_run(arguments: Namespace) -> Pipeline:
    """Return the command's pipeline, whose backends must all be installed."""
    return load_pipeline(pipeline_path(arguments.pipeline), installed())


def pipeline_to_judge(arguments: Namespace) -> Pipeline:
    """Return the command's pipeline. Judging needs no plugin."""
    return load_pipeline(pipeline_path(arguments.pipeline))


def show_drift(out: Printer, drift: Iterable[Drift]) -> None:
    """Print where a source tree disagrees with itself, with what blocks last."""
    for entry in sorted(drift, key=lambda entry: entry.blocking):
        out.line((entry.kind, "red" if entry.blocking else "dim"), f": {entry.message}")
