"""One tox environment's command: the plan, a session or the gate."""

import os
import sys
from pathlib import Path
from typing import NoReturn

from opgate import cli
from opgate.cli.front import Call, Front
from opgate.pipeline.load import load_pipeline
from opgate.report.progress import say


def _end(status: int, text: str) -> NoReturn:
    say(text)
    sys.exit(status)


def main(path: str, name: str, queue: str, by_hand: str, *arguments: str) -> None:
    pipeline, names = load_pipeline(Path(os.path.relpath(path))), queue.split(",")
    # Where they run, the plan refuses a filter that matches nothing, and the gate a run without a test.
    front = Front(pipeline, checks_filters=name == "plan" or not {"plan", "gate"} <= set(names))
    call = Call(lambda why: _end(0, f"skipped: {why}"), lambda why: _end(1, why), arguments, names, by_hand == "1")
    if name == "plan" and pipeline.sessions.keys().isdisjoint(names):
        sys.exit(cli.main(["plan", "--pipeline", str(pipeline.path), *arguments]))
    elif name == "plan":
        front.begin(call, names)
    elif name == "gate":
        front.gate(call)
    else:
        front.run(call, front.pipeline.sessions[name], [name])


if __name__ == "__main__":
    main(*sys.argv[1:])
