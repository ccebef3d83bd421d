"""What several commands share."""

import re
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from opgate.model import Cell, Drift, UsageError
from opgate.pipeline.load import load_pipeline, pipeline_path
from opgate.pipeline.pipeline import Pipeline
from opgate.report.text import Printer


def pipeline_to_run(arguments: Namespace) -> Pipeline:
    """Return the command's pipeline, whose backends must all be installed."""
    from opgate.plugin.loader import installed  # late, so that the gate starts quickly

    return load_pipeline(pipeline_path(arguments.pipeline), installed())


def pipeline_to_judge(arguments: Namespace) -> Pipeline:
    """Return the command's pipeline. Judging needs no plugin."""
    return load_pipeline(pipeline_path(arguments.pipeline))


def workload_words(arguments: Namespace) -> list[str]:
    """Return what would follow `python` on the command line of the workload that a command names."""
    words: list[str] = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if arguments.module is not None:
        words = ["-m", *[word for word in arguments.module[:2] if word != "--"], *arguments.module[2:], *words]
    if words and words[0] != "-m" and not Path(words[0]).is_file():
        fix = "name its interpreter with --python, not here" if words[0].startswith("python") else "check its path"
        raise UsageError(f"there is no script {words[0]}; {fix}")
    if words and words[0] != "-m" and re.fullmatch(r"python[\d.]*", Path(words[0]).name):
        raise UsageError(f"{words[0]} is an interpreter; name it with --python, and give only the script here")
    return words


def workload_name(words: Sequence[str]) -> str:
    """Return the name of a workload's script or module."""
    return words[1] if words[0] == "-m" else Path(words[0]).name


def named_cell(arguments: Namespace) -> Cell:
    """Return the cell that a command names, in three words or as opgate prints it."""
    cell = Cell.parse("/".join(filter(None, (arguments.backend, arguments.op, arguments.dtype))))
    return cell._replace(backend=cell.backend.lower())


def show_drift(out: Printer, drift: Iterable[Drift]) -> None:
    """Print where a source tree disagrees with itself, with what blocks last."""
    for entry in sorted(drift, key=lambda entry: entry.blocking):
        out.line((entry.kind, "red" if entry.blocking else "dim"), f": {entry.message}")


def history_path(arguments: Namespace) -> Path:
    """Return the history file of --db, or else the pipeline's."""
    if arguments.db:
        return Path(arguments.db)
    has_pipeline = arguments.pipeline or pipeline_path().exists()
    history = pipeline_to_judge(arguments).history if has_pipeline else None
    if history is None:
        raise UsageError("no history is named; give --db FILE, or give the pipeline `history: FILE`")
    return history
