"""Asks the backend's plugin for the tolerance of each kernel that the script's processes meet."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from opgate.model import Cell, Device, DType, UsageError
from opgate.model.spool import Spool
from opgate.plugin import loader

POLL_SECONDS = 0.01


@contextmanager
def answering_tolerances(spool: Spool, device: Device) -> Iterator[None]:
    """Answer the processes' questions until the block ends."""
    comparing = spool.comparing
    assert comparing
    has_ended = threading.Event()

    def answer() -> None:
        answered = 0
        while comparing.asks_plugin and not has_ended.wait(POLL_SECONDS):
            for framework, op, dtype in spool.notes("tolerance_wanted")[answered:]:
                answered += 1
                cell = Cell(comparing.backend, op, DType(dtype))
                try:
                    tolerance = loader.load(comparing.backend).tolerance(cell, device, framework)
                except UsageError as error:
                    spool.report_problem(str(error))
                    tolerance = None
                spool.report_tolerance(framework, op, dtype, tolerance.relative if tolerance else 0)

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    try:
        yield
    finally:
        has_ended.set()
        thread.join()
