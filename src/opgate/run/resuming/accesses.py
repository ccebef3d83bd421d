"""Reads a session's log of the files that its jobs opened."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from opgate.model.access import Access, AccessKind


def read_accesses(log: Path) -> list[Access]:
    """Return the lines of a log, which may be missing."""
    accesses = []
    for line in log.read_bytes().splitlines() if log.exists() else ():
        with contextlib.suppress(ValueError):  # a kill cut the line short
            accesses.append(msgspec.json.decode(line, type=Access))
    return accesses


def append_accesses(log: Path, accesses: Iterable[Access]) -> None:
    """Add lines to a log."""
    with log.open("ab", buffering=0) as file:
        file.write(b"".join(b"\n" + msgspec.json.encode(access) for access in accesses))


def observed_jobs(accesses: Iterable[Access]) -> set[str]:
    """Return the jobs that logged what they opened, and started no other program. A command is never one of them."""
    watched = set()
    spawned = set()
    for access in accesses:
        if access.kind is AccessKind.WATCHED:
            watched.add(access.job)
        elif access.kind is AccessKind.SPAWNED:
            spawned.add(access.job)
    return watched - spawned


def own_logs() -> Iterator[str]:
    """Yield the files to which opgate's output goes, straight or through a program such as `tee`."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):  # it has ended, or is another user's
            if os.getpgid(int(process.name)) == os.getpgrp() and _may_write_output(process):
                for link in list((process / "fd").iterdir()):
                    is_written = link.is_file() and link.lstat().st_mode & stat.S_IWUSR
                    if is_written and link.readlink().exists() and str(link.readlink()).isprintable():
                        yield str(link.readlink())


def _may_write_output(process: Path) -> bool:
    """Return whether a process is this one, or reads a pipe as the next program of a shell's pipeline does."""
    return process.name == str(os.getpid()) or (process / "fd/0").is_fifo()
