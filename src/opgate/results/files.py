"""Versioned JSON files, replaced atomically."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from opgate.model import UsageError

FORMAT = 1
DEFAULT_OUT = Path("opgate-results")
SUMMARY, PAGE, TIMINGS = "summary.md", "report.html", "timings.json"
REHEARSAL = "rehearsal"
PLAN, MANIFEST, JOURNAL, JUNIT, GATE = "plan.json", "manifest.json", "journal.jsonl", "junit.xml", "gate.json"

T = TypeVar("T")


class DamagedError(UsageError):
    """A result file is cut short or is not what its name says."""


class _Header(msgspec.Struct):
    format: int


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that a reader sees all of the old one or all of the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(msgspec.json.encode(value) + b"\n")


def read_json(path: Path, kind: type[T]) -> T:
    try:
        data = path.read_bytes()
        if (version := msgspec.json.decode(data, type=_Header).format) > FORMAT:
            raise UsageError(f"{path} has format {version} and this opgate reads up to {FORMAT}; upgrade opgate")
        return msgspec.json.decode(data, type=kind)
    except (OSError, ValueError, RecursionError) as error:
        raise DamagedError(f"{path} is damaged ({error}); run again to replace it") from None


def checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def clear_session(folder: Path) -> None:
    """Remove a session's files, the manifest first. Whatever else is in the folder is not ours to delete."""
    for name in (MANIFEST, JUNIT, JOURNAL):
        (folder / name).unlink(missing_ok=True)
    with suppress(OSError):
        folder.rmdir()


def home() -> Path:
    """Where environments, compiled witnesses and other caches are kept."""
    return ignored_folder(Path(os.environ.get("OPGATE_HOME") or ".opgate").absolute())


def ignored_folder(path: Path) -> Path:
    """Make a folder that git passes over, so that running does not change the checkout."""
    try:
        is_new = not path.exists()
        path.mkdir(parents=True, exist_ok=True)
        if is_new:
            (path / ".gitignore").write_text("*\n")
    except OSError as error:
        raise UsageError(f"cannot make the folder {path}: {error.strerror}; name another") from None
    return path
