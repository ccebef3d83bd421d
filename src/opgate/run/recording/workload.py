"""Runs a script or a module in the framework's interpreter, with its kernel calls recorded."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TextIO

import msgspec

from opgate.model import UsageError
from opgate.model.spool import Spool
from opgate.run.workers.worker import BOOT, package_folders
from opgate.traces.spool import lost_tests


def start_workload(
    python: Path,
    words: Sequence[str],
    spool: Spool,
    env: Mapping[str, str | None],
    lent: Sequence[str] = (),
    stdout: TextIO | None = None,
) -> subprocess.Popen[bytes]:
    """Start `SCRIPT ARG…` or `-m MODULE ARG…`. It may import the packages of the `lent` paths."""
    merged = {**os.environ, **env, **spool.as_environment()}
    variables = {name: value for name, value in merged.items() if value is not None}
    packages = msgspec.json.encode(package_folders(["opgate", *lent]))
    command: list[str | bytes | Path] = [python, BOOT, "record", packages, *words]
    try:
        # An argument may name a descriptor that the shell has opened.
        return subprocess.Popen(command, env=variables, stdout=stdout, close_fds=False)
    except OSError as error:
        raise UsageError(f"cannot start {python}: {error.strerror}; name an interpreter with --python") from None


def run_recorded(python: Path, words: Sequence[str], spool: Spool) -> int:
    """Run `SCRIPT ARG…` or `-m MODULE ARG…`, and return its exit status. After a crash, pytest goes on."""
    ended_in_tests = 0
    while True:
        with start_workload(python, words, spool, {}) as process:
            try:
                status = process.wait()
            finally:
                process.kill()
        unfinished = set(lost_tests(spool)).difference(spool.notes("failed"))
        was_interrupted = status == 2 and unfinished
        if len(unfinished) == ended_in_tests or was_interrupted:
            return status
        ended_in_tests = len(unfinished)
