"""The sizes and times of the files under a folder, which say quickly whether any has changed."""

import contextlib
import hashlib
import os
import stat
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opgate.results import files

MAX_FILES = 500_000
"""A larger folder always counts as changed."""
MAX_DATA_FILES = 1000
"""Where a folder has more, they all count as code."""

CODE_SUFFIXES = {".py", ".pth", ".so", ".sh", ".ini", ".toml", ".cfg", ".cmake", ".c", ".cc", ".cpp", ".cu", ".h"}
_OUTPUT_SUFFIXES = {".pyc", ".log"}
_OWN_FOLDERS = {files.LOCK, "pyvenv.cfg", "opgate-stamp"}
"""A folder with one of these holds results or an environment."""


@dataclass(frozen=True)
class Stamps:
    """A digest of a folder's code, and the size and time of each of its other files."""

    code: str
    data: dict[str, tuple[int, int]]


def stamps_of(root: Path, ignored: frozenset[str]) -> Stamps:
    """Return the stamps of a file, or of all under a folder. The `ignored` paths must be real paths."""
    code = []
    data = {}
    is_installed = root.name in ("site-packages", "dist-packages")
    for count, (path, status) in enumerate(_walk(os.path.realpath(root), ignored)):
        if count > MAX_FILES:
            return Stamps(uuid.uuid4().hex, {})
        # The time of the last change, which no program can set back as it can that of the last write.
        stamp = (status.st_size, status.st_ctime_ns)
        suffix = path[path.rfind(".") :]
        if suffix in _OUTPUT_SUFFIXES:
            continue
        if is_installed or suffix in CODE_SUFFIXES or status.st_mode & stat.S_IXUSR:
            code.append((path, stamp))
        elif status.st_size and path.isprintable():  # an empty file is a flag or a lock
            data[path] = stamp
    if len(data) > MAX_DATA_FILES:
        code += data.items()
        data = {}
    return Stamps(hashlib.sha256(ascii(sorted(code)).encode()).hexdigest(), data)


def _walk(root: str, ignored: frozenset[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each plain file. Links are followed, and hidden files, caches and results are left out."""
    pending = [root]
    visited = set()
    while pending:
        path = pending.pop()
        with contextlib.suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            if stat.S_ISREG(status.st_mode):
                yield path, status
            elif stat.S_ISDIR(status.st_mode) and (status.st_dev, status.st_ino) not in visited:
                visited.add((status.st_dev, status.st_ino))
                names = sorted(os.listdir(path))  # noqa: PTH208
                if path == root or _OWN_FOLDERS.isdisjoint(names):
                    children = [f"{path}/{name}" for name in names if name[0] != "." and name != "__pycache__"]
                    pending += [child for child in children if child not in ignored]
