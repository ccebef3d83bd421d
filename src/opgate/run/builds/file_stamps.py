"""The sizes and times of the files under a folder, which say quickly whether any has changed."""

import contextlib
import hashlib
import os
import re
import stat
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from opgate.model.suffixes import CPP_SUFFIXES
from opgate.results import files

MAX_FILES = 500_000
"""A larger folder always counts as changed."""
MAX_DATA_FILES = 1000
"""Where a folder has more, they all count as code."""

BUILD_FOLDER = ".opgate-build-"
ENVIRONMENT_STAMP = "opgate-stamp"

CODE_SUFFIXES = {".py", ".pth", ".so", ".sh", ".ini", ".toml", ".cfg", ".cmake", *CPP_SUFFIXES}
_BY_PRODUCT = re.compile(
    r"/(__pycache__|\.(git|hg|svn|nox|tox|idea|vscode|hypothesis|opgate(-build-\w+)?|(pytest|mypy|ruff)_cache)"
    r"|\.coverage(\.[^/]+)?|Testing/Temporary|nohup\.out|[^/]*\.(egg-info|pyc|log|swp|gcda))$"
)
"""What tools leave beside the files that decide a result."""
_OWN_FOLDERS = {files.LOCK, "pyvenv.cfg", ENVIRONMENT_STAMP}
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
    for count, (path, status) in enumerate(walk(root, ignored)):
        if count > MAX_FILES:
            return Stamps(uuid.uuid4().hex, {})
        # The time of the last change, which no program can set back as it can that of the last write.
        stamp = (status.st_size, status.st_ctime_ns)
        if is_installed or is_code(path, status) or not path.isprintable():
            code.append((path, stamp))
        else:
            data[path] = stamp
    if len(data) > MAX_DATA_FILES:
        code += data.items()
        data = {}
    return Stamps(digest(sorted(code)), data)


def is_code(path: str, status: os.stat_result) -> bool:
    """Return whether a file is a program or a part of one, which no test writes as its output."""
    return path[path.rfind(".") :] in CODE_SUFFIXES or bool(status.st_mode & stat.S_IXUSR)


def digest(value: object) -> str:
    """Return the SHA-256 of a plain value."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def content_digest(path: str | Path) -> str:
    """Return the SHA-256 of a file, or nothing if it cannot be read. A file is read again only once it has changed."""
    try:
        status = Path(path).stat()
        return _checksum(Path(path), status.st_size, status.st_ctime_ns)
    except OSError:
        return ""


@lru_cache(maxsize=100_000)
def _checksum(path: Path, size: int, changed: int) -> str:
    return files.checksum(path)


def walk(top: Path, ignored: frozenset[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each plain file under the real path of `top`. Links are followed. Caches, logs and results are left out."""
    root = os.path.realpath(top)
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
                    children = [f"{path}/{name}" for name in names]
                    pending += [child for child in children if child not in ignored and not _BY_PRODUCT.search(child)]
