"""The tolerances that a backend has widened: in the pipeline, or through its plugin."""

from __future__ import annotations

import time

from opgate.engine.errors import NoReferenceError
from opgate.model import DType, matches
from opgate.model.spool import Spool

POLL_SECONDS = 0.005
PATIENCE_SECONDS = 30


class Tolerances:
    """Those of one framework in one process."""

    def __init__(self, spool: Spool, framework: str) -> None:
        assert spool.comparing
        self._spool = spool
        self._comparing = spool.comparing
        self._framework = framework
        self._known: dict[tuple[str, DType], float] = {}
        self._has_controller = True

    def widened(self, op: str, dtype: DType) -> float:
        """Return a kernel's relative tolerance, or 0 if it has the usual one."""
        if (op, dtype) not in self._known:
            given = [value for glob, value in self._comparing.tolerances.items() if matches(f"{op}/{dtype}", [glob])]
            if self._comparing.asks_plugin:
                given.append(self._from_plugin(op, dtype))
            self._known[op, dtype] = max(given, default=0)
        return self._known[op, dtype]

    def _from_plugin(self, op: str, dtype: DType) -> float:
        self._spool.ask_for_tolerance(self._framework, op, dtype.value)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self._has_controller:
            for *question, relative in self._spool.notes("tolerance"):
                if question == [self._framework, op, dtype.value]:
                    return float(relative)
            time.sleep(POLL_SECONDS)
            self._has_controller = time.monotonic() < deadline
        raise NoReferenceError("opgate gave no tolerance for it")
