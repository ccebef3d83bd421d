"""Runs the script on leased cards, to its own end."""

import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from opgate.compare.target import Target
from opgate.compare.tolerances import answering_tolerances
from opgate.model import UsageError
from opgate.model.spool import Spool
from opgate.plugin import loader
from opgate.run.cards.leases import NoCardError
from opgate.run.recording.unrecorded import watching_for_gaps
from opgate.run.recording.workload import start_workload

PASSED_ON = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run_compared(target: Target, cards: int, words: Sequence[str], spool: Spool, frees_stdout: bool) -> int:
    """Return the script's exit status. With `frees_stdout`, what the script prints goes to stderr."""
    prepares = [runner.prepare for runner in target.runners.values() if runner.prepare]
    try:
        with closing(target.hardware), target.hardware.lease(cards) as lease:
            for lock in lease.locks:  # the script keeps its cards, even if opgate is killed
                os.set_inheritable(lock, True)
            env = {**target.config.env, **loader.load(target.backend).pin(lease.devices)}
            stdout = sys.stderr if frees_stdout else None
            process = start_workload(target.python, words, spool, env, prepares, stdout)
            with _passing_signals_to(process), answering_tolerances(spool, lease.devices[0]), watching_for_gaps(spool):
                return process.wait()
    except NoCardError as error:
        raise UsageError(f"the script cannot run: {error}; ask for fewer with --cards") from None


@contextmanager
def _passing_signals_to(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Let the script decide what a signal means. opgate must outlive it, to report what was found."""

    def pass_on(number: int, _frame: object) -> None:
        if number != signal.SIGINT or not _is_in_foreground():  # a terminal sends Ctrl-C to the script too
            process.send_signal(number)

    heeded = [number for number in PASSED_ON if signal.getsignal(number) is not signal.SIG_IGN]
    before = {number: signal.signal(number, pass_on) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _is_in_foreground() -> bool:
    # After the name come the state, the parent, the group, the session, the terminal and its foreground group.
    return int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[5]) == os.getpgrp()
