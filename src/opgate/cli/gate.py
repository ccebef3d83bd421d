from argparse import Namespace

from opgate.cli.common import pipeline_to_judge
from opgate.gate.baseline import load_baseline
from opgate.gate.inputs import gather
from opgate.report.publish import Publisher
from opgate.results.files import DEFAULT_OUT


def main(arguments: Namespace) -> int:
    paths = arguments.paths or [arguments.out or DEFAULT_OUT]
    out = arguments.out or (paths[0] if len(paths) == 1 and paths[0].is_dir() else DEFAULT_OUT)
    inputs = gather(paths)
    # With no path the results of a run are meant, and stray XML must not stand in for them.
    bare = inputs.bare and arguments.paths and not arguments.pipeline
    pipeline = None if bare else pipeline_to_judge(arguments)
    baseline = load_baseline(arguments.baseline, pipeline, [*paths, out]) if arguments.baseline else None
    return (
        Publisher(pipeline, out, baseline, arguments.json).gate(inputs, full=not arguments.partial).verdict.exit_status
    )
