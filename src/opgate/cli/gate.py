"""`opgate gate`."""

from argparse import Namespace
from pathlib import Path

from opgate.cli.common import pipeline_to_judge
from opgate.driver.gate import Gate
from opgate.driver.refusal import no_verdict_if_refused
from opgate.gate.inputs import gather
from opgate.pipeline.pipeline import Pipeline
from opgate.results.files import DEFAULT_OUT
from opgate.results.lock import FolderLock


def main(arguments: Namespace) -> int:
    """Judge result folders or other tools' reports, and publish the verdict."""
    paths = arguments.paths or [arguments.out or DEFAULT_OUT]
    out = arguments.out or _default_out(paths)
    if not out.is_dir():  # nothing is writing it, and bad input should not make it
        return _judge(arguments, paths, out)
    with FolderLock(out) as lock:
        lock.take_all()
        return _judge(arguments, paths, out)


def _judge(arguments: Namespace, paths: list[Path], out: Path) -> int:
    inputs = gather(paths)
    # With no path the results of a run are meant, and stray XML must not stand in for them.
    needs_no_pipeline = inputs.bare and arguments.paths and not arguments.pipeline
    with no_verdict_if_refused(out, arguments.baseline):
        pipeline = Pipeline.empty() if needs_no_pipeline else pipeline_to_judge(arguments)
        gate = Gate(pipeline, out, arguments.baseline, arguments.json, paths, arguments.ci_junit)
    return gate.judge_and_publish(inputs, full=not arguments.partial).verdict.exit_status


def _default_out(paths: list[Path]) -> Path:
    if len(paths) == 1 and paths[0].is_dir():
        return paths[0]
    return DEFAULT_OUT
