"""The command of one tox environment: the plan, a session or the gate."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from opgate import cli
from opgate.cli import endings
from opgate.cli.refusal import was_refused
from opgate.cli.task_runner import GATE, Step, TaskRunnerRun
from opgate.pipeline.load import load_pipeline
from opgate.report.text import say

PLAN = "plan"


def main(path: str, name: str, queue: str, chosen_by_user: str, *arguments: str) -> None:
    """Run the environment `name`. `queue` lists all that tox will run, with commas between."""
    pipeline = load_pipeline(Path(os.path.relpath(path)))
    names = queue.split(",")
    # Where they run, the plan refuses a filter that matches nothing, and the gate a run without a test.
    others_check_filters = name != PLAN and PLAN in names and GATE in names
    run = TaskRunnerRun(pipeline, check_filters=not others_check_filters, side_by_side=True)
    step = Step(_skip, _fail, arguments, names, chosen_by_user == "1")
    if name == PLAN and pipeline.sessions.keys().isdisjoint(names):
        sys.exit(cli.main([PLAN, "--pipeline", str(pipeline.path), *arguments]))
    elif name == PLAN:
        run.plan(step, names)
    elif name == GATE:
        run.gate(step)
    elif PLAN in names and was_refused(arguments):  # a filter that matches nothing would empty the session's folder
        _fail("not run, because of the error above")
    else:
        run.run(step, pipeline.sessions[name], [name])


def _skip(reason: str) -> NoReturn:
    say(f"skipped: {reason}")
    sys.exit(0)


def _fail(reason: str) -> NoReturn:
    say(reason)
    sys.exit(1)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        say(endings.INTERRUPTED_MESSAGE)
        sys.exit(endings.INTERRUPTED)
