"""Runs a script or a module in the framework's interpreter, with its kernel calls recorded."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

import msgspec

from opgate.model import UsageError
from opgate.model.spool import Spool
from opgate.run.workers.worker import BOOT
from opgate.traces.spool import lost_tests


def run_recorded(python: Path, words: Sequence[str], spool: Spool) -> int:
    """Run `SCRIPT ARG…` or `-m MODULE ARG…`, and return its exit status. After a crash, pytest goes on."""
    lent = msgspec.json.encode({"opgate": str(BOOT.parents[2])})
    env = {**os.environ, **spool.as_environment()}
    ended_in_tests = 0
    while True:
        try:
            status = subprocess.run([python, BOOT, "record", lent, *words], env=env, check=False).returncode
        except OSError as error:
            raise UsageError(f"cannot start {python}: {error.strerror}; name an interpreter with --python") from None
        unfinished = set(lost_tests(spool)).difference(spool.notes("failed"))
        was_interrupted = status == 2 and unfinished
        if len(unfinished) == ended_in_tests or was_interrupted:
            return status
        ended_in_tests = len(unfinished)
