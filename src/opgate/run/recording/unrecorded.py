"""Finds the processes of a workload that run a framework and are not recorded, as one started with `python -I`."""

import ctypes
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opgate.model.spool import Spool
from opgate.run.workers.worker import BOOT

POLL_SECONDS = 0.1
"""Loading a framework takes several times as long."""
GRACE_SECONDS = 10
"""A helper, such as a fork server, ends only once it sees that its parent has."""
_FRAMEWORK = re.compile(rb" r-xp .*/lib(torch_cpu|phi|phi_core|paddle\w*)\.so")
_RECORDED = re.compile(rb"/recording/startup/sitecustomize\.py|/lib(recorder|watcher)\.so")
_SET_CHILD_SUBREAPER = 36
_HELPER = "torch_shm_manager"
"""It links torch, and runs no kernel."""


@contextmanager
def watching_for_gaps(spool: Spool) -> Iterator[None]:
    """Report a gap for each unrecorded descendant of this process, and for each that outlives the workload."""
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # an orphan stays a descendant
    has_ended = threading.Event()
    unrecorded: set[str] = set()

    def watch() -> None:
        while not has_ended.wait(POLL_SECONDS):
            unrecorded.update(name for name, is_recorded in _framework_processes() if not is_recorded)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
        deadline = time.monotonic() + GRACE_SECONDS
        while any(_framework_processes()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
    finally:
        has_ended.set()
        watcher.join()
    for name in unrecorded:
        spool.report_gap(f"a process of {name} ran the framework unrecorded")
    for name, _ in _framework_processes():
        spool.report_gap(f"a process of {name} was still running when the workload ended")


def _framework_processes() -> Iterator[tuple[str, bool]]:
    """Yield the program of each of the workload's processes that has loaded a framework, and whether it is recorded."""
    for folder in _descendants():
        with suppress(OSError):  # it has ended
            # opgate's own processes load the recorder before they run any of the workload.
            is_own = os.fsencode(BOOT) in (folder / "cmdline").read_bytes()
            maps = (folder / "maps").read_bytes()
            name = (folder / "exe").readlink().name
            is_recorded = bool(_RECORDED.search(maps))
            if _FRAMEWORK.search(maps) and name != _HELPER and (is_recorded or not is_own):
                yield name, is_recorded


def _descendants() -> Iterator[Path]:
    """Yield the folders in /proc of this process's descendants."""
    children: dict[int, list[Path]] = defaultdict(list)
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            # The line is `pid (name) state parent ...`, and the name may hold spaces and brackets.
            parent = (folder / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(folder)
    pending = children.pop(os.getpid(), [])
    while pending:
        folder = pending.pop()
        pending += children.pop(int(folder.name), [])
        yield folder
