from argparse import Namespace

from opgate.cli.common import pipeline_to_run
from opgate.run.lab import Lab
from opgate.run.options import Options


def main(arguments: Namespace) -> int:
    pipeline, options = pipeline_to_run(arguments), Options.of(arguments)
    sessions = pipeline.select(arguments.sessions)
    with Lab(pipeline, options) as lab:
        manifests = [lab.run(session) for session in lab.begin(sessions)]
        lab.check_filters(manifests)
    return lab.publisher.sessions(manifests).verdict.exit_status
