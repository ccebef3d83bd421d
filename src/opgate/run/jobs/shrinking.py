"""The controller's side of shrinking a failed case: it follows the tries, and goes on after a crash."""

import time
from dataclasses import replace

from opgate.model import Failure, protocol
from opgate.run.cards.leases import Lease
from opgate.run.workers.worker import Worker

SECONDS = 30
"""For all tries together, and for any one."""


def shrink(worker: Worker, lease: Lease, request: protocol.ShrinkCase) -> tuple[int, ...]:
    """Return the steps to the simplest form of a case that was found to fail in the same way."""
    deadline = time.monotonic() + SECONDS
    while time.monotonic() < deadline:
        before = request
        running: int | None = None
        with worker.fork(protocol.Assignment(request, len(lease.devices)), lease.locks) as process:
            for event in process.events(SECONDS):
                if isinstance(event, protocol.Done) or time.monotonic() > deadline:
                    return request.steps
                if isinstance(event, protocol.TestStarted):
                    running = int(event.test)
                elif isinstance(event, protocol.TestFinished) and running is not None:
                    request = _after_try(request, running, event.result.failure)
                    running = None
            if running is not None:
                request = _after_try(request, running, process.failure())
        if request == before:
            break
    return request.steps


def _after_try(request: protocol.ShrinkCase, step: int, failure: Failure | None) -> protocol.ShrinkCase:
    if failure == request.failure:
        return replace(request, steps=(*request.steps, step), first_try=0)
    return replace(request, first_try=step + 1)
