"""`opgate plan`."""

from argparse import Namespace
from dataclasses import asdict
from functools import cache

from opgate.cli.common import pipeline_to_run
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.plan.devices import detect, looked_for
from opgate.plan.sessions import SessionPlanner
from opgate.report.text import print_json
from opgate.results.files import DEFAULT_OUT
from opgate.results.lock import FolderLock


def main(arguments: Namespace) -> int:
    """Write plan.json, and list the sessions."""
    pipeline = pipeline_to_run(arguments)

    @cache
    def absence(backend: str) -> str | None:
        return looked_for(detect(backend, pipeline.backend(backend)))

    planner = SessionPlanner(pipeline, arguments.changed, absence)
    wanted = planner.wanted()
    sessions = [session for session in pipeline.select(arguments.sessions or pipeline.sessions) if session in wanted]
    planned = []
    for session in sessions:
        # The host that plans need not have the cards. An optional backend is planned if something says where it runs.
        is_asked_for = arguments.sessions or pipeline.requires(session) or pipeline.backend(session.backend).ci
        if is_asked_for or not absence(session.backend):
            planned.append(session)
    out = arguments.out or DEFAULT_OUT
    with FolderLock(out) as lock:
        lock.take_all()
        planner.write_plan(planned, out)
    if arguments.json:
        print_json({"sessions": [{**asdict(session), "planned": session in planned} for session in sessions]})
    else:
        _show(pipeline, sessions, planned)
    return 0


def _show(pipeline: Pipeline, sessions: list[Session], planned: list[Session]) -> None:
    if not sessions:
        print("the change affects nothing")
        return
    width = max(len(session.name) for session in sessions)
    for session in sessions:
        if pipeline.requires(session):
            status = "required"
        elif session in planned:
            status = "planned"
        else:
            status = "optional, and absent here"
        print(f"{session.name:{width}}  {', '.join(session.suites)}  ({status})")
