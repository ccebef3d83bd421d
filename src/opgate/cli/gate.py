from argparse import Namespace

from opgate.cli.common import pipeline_to_judge
from opgate.gate.inputs import gather
from opgate.report.publish import publish
from opgate.results.files import DEFAULT_OUT


def main(arguments: Namespace) -> int:
    paths = arguments.paths or [arguments.out or DEFAULT_OUT]
    out = arguments.out or (paths[0] if len(paths) == 1 and paths[0].is_dir() else DEFAULT_OUT)
    inputs = gather(paths)
    # With no path the results of a run are meant, and stray XML must not stand in for them.
    bare = inputs.bare and arguments.paths and not arguments.pipeline
    pipeline = None if bare else pipeline_to_judge(arguments)
    return publish(pipeline, inputs, out, full=not arguments.partial, json=arguments.json).verdict.exit_status
