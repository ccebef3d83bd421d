from argparse import Namespace
from dataclasses import asdict

from opgate.cli.common import pipeline_to_run
from opgate.report.text import print_json
from opgate.run.lab import Lab
from opgate.run.options import Options


def main(arguments: Namespace) -> int:
    pipeline = pipeline_to_run(arguments)
    lab = Lab(pipeline, Options.of(arguments))
    sessions = [each for each in pipeline.select(arguments.sessions or pipeline.sessions) if each in lab.wanted()]
    # The host that plans need not have the cards. An optional backend is planned if something says where it runs.
    planned = [
        each
        for each in sessions
        if arguments.sessions
        or pipeline.requires(each)
        or pipeline.backend(each.backend).ci
        or not lab.absence(each.backend)
    ]
    lab.write_plan(planned)
    if arguments.json:
        print_json({"sessions": [{**asdict(each), "planned": each in planned} for each in sessions]})
        return 0
    width = max((len(session.name) for session in sessions), default=0)
    for each in sessions:
        need = "required" if pipeline.requires(each) else "planned" if each in planned else "optional, and absent here"
        print(f"{each.name:{width}}  {', '.join(each.suites)}  ({need})")
    if not sessions:
        print("the change affects nothing")
    return 0
