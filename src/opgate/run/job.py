"""Runs one job to its end. A crash is charged to the test that was running, and the rest go on afresh."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from opgate.model import Job, Outcome, Result
from opgate.run import events
from opgate.run.secrets import redact
from opgate.run.worker import Worker

MAX_DETAIL = 16 << 10
MAX_LINE = 500


def _shorten(text: str) -> str:
    # Long lines are cut first: a few C++ template names would push the rest of a stack out.
    return "\n".join(line[:MAX_LINE] for line in text.splitlines())[-MAX_DETAIL:]


def run_job(
    worker: Callable[[], Worker], job: Job, request: Mapping[str, Any], timeout: float, record: Callable[[Result], None]
) -> str | None:
    """Record each result as it comes. If tests are left without one, say why."""
    remaining = dict(job.tests)

    def finish(result: Result) -> None:
        del remaining[result.test]
        message, detail = redact(result.message, current.env), redact(result.detail, current.env)
        record(replace(result, message=message, detail=_shorten(detail)))

    while remaining:
        current, before = worker(), len(remaining)
        running: str | None = None
        with current.fork({**request, "tests": list(remaining)}) as fork:
            for event in fork.watch(timeout):
                if isinstance(event, events.Started):
                    running, since = event.test, time.monotonic()
                elif isinstance(event, events.Finished):
                    running = None
                    finish(event.result)
            if running is not None:
                message = f"the test's process {fork.ending()}"
                seconds = time.monotonic() - since
                finish(Result(running, Outcome.ERROR, seconds, message, fork.output(), remaining[running]))
            if len(remaining) == before:
                cause = (fork.output().splitlines() or ["no output"])[-1]
                return redact(f"{job.id} {fork.ending()} before its tests ran: {cause}", current.env)
    return None
