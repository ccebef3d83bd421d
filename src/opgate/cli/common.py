"""What several commands read from their arguments."""

from argparse import Namespace

from opgate.pipeline.load import load_pipeline
from opgate.pipeline.pipeline import DEFAULT_PIPELINE, Pipeline
from opgate.plugin.loader import installed


def pipeline_to_run(arguments: Namespace) -> Pipeline:
    return load_pipeline(arguments.pipeline or DEFAULT_PIPELINE, installed())


def pipeline_to_judge(arguments: Namespace) -> Pipeline:
    """Judging needs no plugin."""
    return load_pipeline(arguments.pipeline or DEFAULT_PIPELINE)
