"""What a job's process did with a file. Workers append these to a session's log, one JSON array on a line."""

import hashlib
import stat as modes
from dataclasses import dataclass
from os import listdir, stat  # by name, since a fixture may mock the module's
from typing import NamedTuple

from opgate.model.enums import StrEnum

ABSENT = "absent"


class AccessKind(StrEnum):
    """What happened."""

    WATCHED = "watched"
    """A process of the job has started, and logs what it opens."""
    READ = "read"
    WROTE = "wrote"
    SPAWNED = "spawned"
    """The job started another program, whose files nobody logs."""


class Access(NamedTuple):
    """One line of the log."""

    job: str
    kind: AccessKind
    path: str = ""
    state: str = ""
    """Of a file or a folder that was read, as it was then."""
    is_new: bool = False
    """It changed after the worker had started, as a temporary file does."""


@dataclass(frozen=True)
class AccessLog:
    """Where the processes of a job log what they open."""

    path: str
    job: str


def file_state(path: str) -> tuple[str, int]:
    """Return a text that changes when a file does or a folder's names do, and the time of the last change."""
    try:
        status = stat(path)  # noqa: PTH116
        if not modes.S_ISDIR(status.st_mode):
            return f"{status.st_size} {status.st_ctime_ns}", status.st_ctime_ns
        names = sorted(name for name in listdir(path) if name != "__pycache__")  # noqa: PTH208
    except (OSError, ValueError):
        return ABSENT, 0
    return hashlib.sha256(ascii(names).encode()).hexdigest()[:16], status.st_ctime_ns
