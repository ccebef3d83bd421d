"""`opgate gate`."""

from argparse import Namespace
from pathlib import Path

from opgate.cli.common import pipeline_to_judge
from opgate.cli.refusal import result_folder, withdrawing
from opgate.driver import baselines
from opgate.driver.gate import Gate
from opgate.driver.refusal import hide_verdict
from opgate.gate.inputs import gather
from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.report.text import say
from opgate.results.lock import FolderLock


def main(arguments: Namespace) -> int:
    """Judge result folders or other tools' reports, and publish the verdict."""
    out = result_folder(arguments)
    with withdrawing(arguments):
        if not out.is_dir():  # nothing is writing it, and bad input should not make it
            return _judge(arguments, out)
        with FolderLock(out) as lock:
            lock.take_all()
            return _judge(arguments, out)


def _judge(arguments: Namespace, out: Path) -> int:
    if not arguments.paths and not out.exists():
        raise UsageError(f"there is nothing at {out}; make results with `opgate ci`, or name their folder")
    paths = arguments.paths or [out]
    inputs = gather(paths, current_only=True)
    # With no path the results of a run in this checkout are meant, and nothing else may stand in for them.
    inputs.must_be_of_checkout = not arguments.paths
    needs_no_pipeline = inputs.bare and arguments.paths and not arguments.pipeline
    pipeline = Pipeline.empty() if needs_no_pipeline else pipeline_to_judge(arguments)
    gate = Gate(pipeline, out, arguments.baseline, arguments.json, arguments.paths, arguments.ci_junit)
    last_run = hide_verdict(out)
    judgement = gate.judge_and_publish(inputs, full=not arguments.partial)
    last_run.discard()
    if arguments.store_baseline:
        say(baselines.store(judgement))
    return judgement.verdict.exit_status
