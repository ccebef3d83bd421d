from argparse import Namespace

from opgate.cli.common import pipeline_to_run
from opgate.report.publish import publish_sessions
from opgate.run.lab import Lab, Options


def main(arguments: Namespace) -> int:
    pipeline, options = pipeline_to_run(arguments), Options.of(arguments)
    sessions = pipeline.select(arguments.sessions)
    with Lab(pipeline, options) as lab:
        manifests = [lab.run(session) for session in lab.begin(sessions)]
        lab.check_filters(manifests)
    return publish_sessions(pipeline, manifests, options.out, json=arguments.json).verdict.exit_status
