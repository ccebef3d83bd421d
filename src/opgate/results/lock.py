"""One writer at a time for a result folder. The locks are on bytes of one file, and end with their process."""

import fcntl
import logging
import zlib
from collections.abc import Iterable
from pathlib import Path

from opgate.model import UsageError
from opgate.results import files

_TURN = 0
"""The byte that a run of some sessions holds while it writes. Each session has a byte after this."""

log = logging.getLogger(__name__)


class FolderLock:
    """This process's locks on a result folder."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._file = (files.ignored_folder(out) / files.LOCK).open("a+b")

    def __enter__(self) -> "FolderLock":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def take_all(self) -> None:
        """Take the whole folder, or refuse if anything else is writing it."""
        if not self._try(fcntl.LOCK_EX, start=0, length=0):
            raise self._busy()

    def take_sessions(self, folders: Iterable[str], side_by_side: bool = False) -> None:
        """Take some sessions, or refuse if they are being written. Then wait for the runs of other sessions.

        The steps of one `tox -p` run `side_by_side`, and wait only for other runs.
        """
        for folder in folders:
            if not self._try(fcntl.LOCK_EX, start=_TURN + 1 + zlib.crc32(folder.encode()), length=1):
                raise self._busy()
        kind = fcntl.LOCK_SH if side_by_side else fcntl.LOCK_EX
        if not self._try(kind, start=_TURN, length=1):
            log.info("waiting for another run that is writing %s; with another --out, both run at once", self._out)
            fcntl.lockf(self._file, kind, 1, _TURN)

    def close(self) -> None:
        """Give up all the locks."""
        self._file.close()

    def _try(self, kind: int, start: int, length: int) -> bool:
        try:
            fcntl.lockf(self._file, kind | fcntl.LOCK_NB, length, start)
        except (BlockingIOError, PermissionError):
            return False
        return True

    def _busy(self) -> UsageError:
        return UsageError(
            f"another opgate is writing {self._out}; wait for it to end, or name another folder with --out"
        )
