"""Keeps hold of every process that a job starts, also one that leaves its process group. Linux only."""

import contextlib
import ctypes
import itertools
import os
import select
import signal
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NoReturn

# Options of prctl(2).
_SET_PDEATHSIG = 1
_SET_CHILD_SUBREAPER = 36

_POLL_MILLISECONDS = 50
_START_AGAIN = 75
"""The exit status with which a server asks for another in its place."""


def adopt_orphans() -> None:
    """Make this process the parent of every descendant whose own parent dies."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def supervise(control: int) -> int:
    """Go on in a child, and return how many before it have called `start_again`.

    The parent stays behind, to kill all that is left when the child or the controller has gone.
    """
    adopt_orphans()
    for restarts in itertools.count():
        server = os.fork()
        if server == 0:
            return restarts
        status = _exit_status(server, control)
        with contextlib.suppress(ChildProcessError):
            while True:
                kill_children(spared=())
                os.wait()
        if status != _START_AGAIN:
            break
    os._exit(0)


def start_again() -> NoReturn:
    """End this process with all that it has loaded, and let `supervise` return once more."""
    os._exit(_START_AGAIN)


def _exit_status(server: int, control: int) -> int | None:
    """Wait for the server, and return its exit status, or None if the controller goes first."""
    hang_up = select.poll()
    hang_up.register(control, select.POLLRDHUP)
    while not hang_up.poll(_POLL_MILLISECONDS):
        ended, status = os.waitpid(server, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    return None


def be_expendable() -> None:
    """Make this process die with the fork server, and before anything else when memory runs out."""
    ctypes.CDLL(None).prctl(_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def kill_children(spared: Collection[int]) -> None:
    """Kill every child of this process whose pid is not in `spared`.

    A job adopts its own orphans while it lives, so any other child of the server is left over from a job that ended.
    The children are not waited for here: their deaths wake the server, which then finds the children that they left.
    """
    for pid in _children():
        if pid not in spared:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def _children() -> Iterator[int]:
    for name in filter(str.isdecimal, os.listdir("/proc")):  # noqa: PTH208
        try:
            os.waitid(os.P_PID, int(name), os.WEXITED | os.WNOHANG | os.WNOWAIT)  # this neither waits nor reaps
        except ChildProcessError:
            continue
        yield int(name)
