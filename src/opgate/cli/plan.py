from argparse import Namespace
from dataclasses import asdict
from functools import cache

from opgate.cli.common import pipeline_to_run
from opgate.plan.devices import detect, looked_for
from opgate.plan.roster import Roster
from opgate.report.text import print_json
from opgate.results.files import DEFAULT_OUT


def main(arguments: Namespace) -> int:
    pipeline = pipeline_to_run(arguments)
    absence = cache(lambda name: looked_for(detect(name, pipeline.backend(name))))
    roster = Roster(pipeline, arguments.changed, absence)
    sessions = [each for each in pipeline.select(arguments.sessions or pipeline.sessions) if each in roster.wanted()]
    # The host that plans need not have the cards. An optional backend is planned if something says where it runs.
    planned = [
        each
        for each in sessions
        if arguments.sessions
        or pipeline.requires(each)
        or pipeline.backend(each.backend).ci
        or not absence(each.backend)
    ]
    roster.write(planned, arguments.out or DEFAULT_OUT)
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
