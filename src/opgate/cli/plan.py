from argparse import Namespace

from opgate.cli.common import pipeline_to_run
from opgate.report.text import print_json


def main(arguments: Namespace) -> int:
    pipeline = pipeline_to_run(arguments)
    sessions = pipeline.select(arguments.sessions or pipeline.sessions)
    if arguments.json:
        print_json({"sessions": sessions})
        return 0
    width = max(len(session.name) for session in sessions)
    for session in sessions:
        need = "required" if pipeline.requires(session) else "where its device is present"
        print(f"{session.name:{width}}  {', '.join(session.suites)}  ({need})")
    return 0
