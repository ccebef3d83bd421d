"""Versioned JSON files, replaced atomically."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from opgate.model import UsageError

FORMAT = 3
DEFAULT_OUT = Path("opgate-results")
REHEARSAL = "rehearsal"
STORED_BASELINES = Path(".opgate-baselines")
CHOSEN_BASELINE = Path("opgate-baseline/gate.json")
CHOSEN_COMMIT = CHOSEN_BASELINE.with_name("commit")

PLAN = "plan.json"
CHECK = "check.json"
"""What `opgate check` was asked to do. Other commands take it as the pipeline of those results."""
SCRIPTS = "fault_*.py"
MANIFEST = "manifest.json"
JOURNAL = "journal.jsonl"
"""A session's results so far. It is kept only while --resume may need it."""
ACCESSES = "accesses.jsonl"
"""The paths of the files that a session's jobs opened, for --resume."""
JUNIT = "junit.xml"
"""A session's results. The merged file at the top has the same name, and is never read back."""
CI_JUNIT = ("ci-junit-1.xml", "ci-junit-2.xml", "ci-junit-3.xml", "ci-junit-4.xml")
"""The copy for CI services. GitLab would not take more."""
GATE = "gate.json"
SUMMARY = "summary.md"
PAGE = "report.html"
TIMINGS = "timings.json"
LOCK = ".opgate-lock"
SUPERSEDED = "superseded"
"""An empty file in a session's folder: a newer run has begun, so the results beside it no longer count."""

T = TypeVar("T")


class DamagedError(UsageError):
    """A result file is cut short or is not what its name says."""

    def __init__(self, path: Path, cause: Exception) -> None:
        self.problem = f"{path} is damaged ({cause})"
        super().__init__(f"{self.problem}; run again to replace it")


class _Header(msgspec.Struct):
    format: int


class JsonFile:
    """A result file in a format that this opgate can read."""

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self._data = path.read_bytes()
        except OSError as error:
            raise DamagedError(path, error) from None
        version = self.decode(_Header).format
        if version > FORMAT:
            raise UsageError(f"{path} has format {version} and this opgate reads up to {FORMAT}; upgrade opgate")

    def decode(self, expected: type[T]) -> T:
        """Return the keys of the file that the type `expected` has."""
        try:
            return msgspec.json.decode(self._data, type=expected)
        except (ValueError, RecursionError) as error:
            raise DamagedError(self._path, error) from None


def text_of(data: bytes) -> str:
    """Return a source file's text, without a byte order mark and with Unix line endings."""
    return data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def read_json(path: Path, expected: type[T]) -> T:
    """Return the content of a result file."""
    return JsonFile(path).decode(expected)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """Give a path to an error that has none, as that of a write to a full disk."""
    try:
        yield
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Write a file so that a reader sees all of the old content or all of the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with naming_errors(path), draft.open("wb") as file:
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    """Replace a file with a value as JSON."""
    with replacing(path) as file:
        file.write(msgspec.json.encode(value) + b"\n")


def checksum(path: Path) -> str:
    """Return the SHA-256 of a file."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def clear_session(folder: Path) -> None:
    """Remove a session's files, the manifest first. Whatever else is in the folder is not ours to delete."""
    for name in (MANIFEST, JUNIT, JOURNAL, ACCESSES, SUPERSEDED):
        (folder / name).unlink(missing_ok=True)
    for script in folder.glob(SCRIPTS):
        script.unlink()
    with suppress(OSError):
        folder.rmdir()


def home() -> Path:
    """Return the folder in which environments, compiled witnesses and other caches are kept."""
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
