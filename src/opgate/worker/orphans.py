"""Keeps hold of every process that a job starts, also one that leaves its process group. Linux only."""

import contextlib
import ctypes
import os
import signal
from collections.abc import Collection, Iterator
from pathlib import Path

_SET_PDEATHSIG, _SET_CHILD_SUBREAPER = 1, 36


def adopt_orphans() -> None:
    """Descendants whose parent dies become this process's children."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def be_expendable() -> None:
    """Die with the fork server, and before anything else when memory runs out."""
    ctypes.CDLL(None).prctl(_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def kill_children(spared: Collection[int]) -> None:
    """A job adopts its own orphans while it lives, so any other child of the server is left over from one that ended.

    They are not waited for here: their deaths wake the server, which then finds the children that they left in turn.
    """
    for pid in _children():
        if pid not in spared:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)


def _children() -> Iterator[int]:
    own = str(os.getpid()).encode()
    for folder in Path("/proc").iterdir():
        with contextlib.suppress(OSError, IndexError):
            if folder.name.isdecimal() and (folder / "stat").read_bytes().rpartition(b")")[2].split()[1] == own:
                yield int(folder.name)
