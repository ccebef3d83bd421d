"""Reads the entries of `install`: which are paths, and which can hold other code tomorrow under the same name."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from urllib.parse import unquote, urlsplit
from urllib.request import urlopen

from opgate.model import UsageError

ARCHIVES = (".whl", ".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
PROJECT_FILES = ("pyproject.toml", "setup.py")

_EDITABLE = ("-e", "--editable")
_LISTS = ("-r", "--requirement", "-c", "--constraint")
_LINKS = ("-f", "--find-links")
_CERTIFICATES = ("--cert", "--client-cert")
_SETTINGS = (
    *("-i", "--index-url", "--extra-index-url", "--trusted-host", "--proxy", "--timeout"),
    *("--retries", "-C", "--config-settings", "--no-binary", "--only-binary", "--use-feature", "--upgrade-strategy"),
)
_WITH_VALUE = (*_EDITABLE, *_LISTS, *_LINKS, *_CERTIFICATES, *_SETTINGS)
_REQUIREMENT = re.compile(r"(?P<name>[\w.-]+\s*(\[[^]]*])?\s*@\s*)?(?P<place>.*?)(?P<rest>(\[[^]]*])?\s*(;.*)?)", re.S)
_PINNED_URL = re.compile(r"^git\+.*@[0-9a-f]{40}(#|$)|[#&]sha256=")


class Kind(Enum):
    """What an entry is."""

    PINNED = auto()
    """A name in an index, or a URL with a commit or a hash."""
    OPTION = auto()
    PATH = auto()
    """A project's folder, a wheel or an sdist."""
    URL = auto()
    LIST = auto()
    """A file of requirements or constraints."""
    LINKS = auto()
    """A folder in which pip looks for wheels."""


@dataclass(frozen=True)
class Entry:
    """One requirement or option, with its paths made absolute."""

    kind: Kind
    words: tuple[str, ...]
    place: str = ""
    """The path or the URL of what can change."""

    @property
    def path(self) -> Path | None:
        """Return the file or the folder on this host that the entry names, if it names one."""
        return Path(self.place) if self.place.startswith("/") else None


def read_entries(packages: Iterable[str], folder: Path) -> list[Entry]:
    """Return the entries of an `install` list whose paths are relative to a folder."""
    words: list[str] = []
    for package in packages:
        words += _split_option(package) if package.startswith("-") else [package]
    entries = []
    remaining = iter(words)
    for word in remaining:
        if word in _WITH_VALUE:
            entries.append(_option(word, next(remaining, ""), folder))
        elif word.startswith("-"):
            entries.append(Entry(Kind.OPTION, (word,)))
        else:
            entries.append(_requirement(word, folder))
    return entries


def with_listed(entries: Iterable[Entry]) -> list[Entry]:
    """Return the entries, and those in the requirements files that they name, at any depth."""
    found = list(entries)
    for entry in found:
        if entry.kind is Kind.LIST:
            found += [listed for listed in _listed(entry) if listed not in found]
    return found


def list_text(entry: Entry) -> str:
    """Return the text of a requirements file, with the values of the variables that it names."""
    try:
        if entry.path:
            content = entry.path.read_bytes()
        else:
            with urlopen(entry.place, timeout=60) as response:
                content = response.read()
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot read a requirements file ({error}); correct the backend's `install`") from None
    return os.path.expandvars(content.decode("utf-8-sig", errors="replace"))


def _listed(entry: Entry) -> Iterator[Entry]:
    """Yield a file's entries. pip looks for another list beside the file, and for a project in the current folder."""
    for line in list_text(entry).replace("\\\n", " ").splitlines():
        text = re.sub(r"(^|\s)#.*", "", line).strip()
        if text.startswith((*_LISTS, *_LINKS)):
            yield from read_entries([text], entry.path.parent if entry.path else Path.cwd())
        elif text:
            yield from read_entries([text if text[0] == "-" else text.partition(" --")[0].strip()], Path.cwd())


def _split_option(text: str) -> list[str]:
    """Return the words of `-e .`, `-e.` or `--editable=.`. Any other option stays as it was written."""
    joined = re.fullmatch(r"(-[ercf]|--(?:editable|requirement|constraint|find-links)(?==))=?(\S.*)", text)
    if joined:
        return [joined[1], joined[2]]
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"cannot read {text} in `install` ({error}); correct its quotes") from None


def _option(flag: str, value: str, folder: Path) -> Entry:
    if not value:
        raise UsageError(f"{flag} in `install` needs a value; write one after it")
    if flag in _EDITABLE:
        entry = _requirement(value, folder, is_path=True)
        return Entry(entry.kind, (flag, *entry.words), entry.place)
    if flag in _CERTIFICATES:
        return Entry(Kind.OPTION, (flag, str(_locate(value, folder))))
    is_remote = "://" in value and not value.startswith("file:")
    if flag in _SETTINGS or (flag in _LINKS and is_remote):
        return Entry(Kind.OPTION, (flag, value))
    place = value if is_remote else str(_locate(_without_scheme(value), folder))
    return Entry(Kind.LIST if flag in _LISTS else Kind.LINKS, (flag, place), place)


def _requirement(text: str, folder: Path, is_path: bool = False) -> Entry:
    parts = _REQUIREMENT.fullmatch(text)
    assert parts, "every text matches"
    name = parts["name"] or ""
    place = parts["place"]
    if place.startswith("file:"):
        path = _locate(_without_scheme(place), folder, is_project=True)
        fragment = "".join(place.partition("#")[1:])
        return Entry(Kind.PATH, (f"{name}{path.as_uri()}{fragment}{parts['rest']}",), str(path))
    if "://" in place:
        return Entry(Kind.PINNED, (text,)) if _PINNED_URL.search(place) else Entry(Kind.URL, (text,), place)
    if is_path or place.startswith(".") or "/" in place or place.endswith(ARCHIVES):
        path = _locate(place, folder, is_project=True)
        return Entry(Kind.PATH, (f"{name}{path.as_uri() if name else path}{parts['rest']}",), str(path))
    return Entry(Kind.PINNED, (text,))


def _without_scheme(place: str) -> str:
    return unquote(urlsplit(place).path) if place.startswith("file:") else place


def _locate(name: str, folder: Path, is_project: bool = False) -> Path:
    """Return what a path names, relative to `folder`. The name of a wheel or another archive may be a glob."""
    path = folder.absolute() / Path(name).expanduser()
    found = _matching(path, is_project)
    if len(found) == 1:
        return found[0]
    fix = "correct the path"
    if not found and _matching(Path(name).absolute(), is_project):
        fix = f"its paths are relative to the pipeline file, so write {_relative(name, folder)}"
    elif is_project and path.is_dir():  # a URL's `subdirectory` may hold the project, so pip decides
        return path
    shown = os.path.normpath(path)
    if name.endswith(ARCHIVES):
        what = "wheel" if name.endswith(".whl") else "archive"
        raise UsageError(f"`install` needs exactly one {what} at {shown}, and there are {len(found)}; {fix}")
    problem = "holds no project" if path.is_dir() else "does not exist"
    raise UsageError(f"`install` names {shown}, which {problem}; {fix}")


def _matching(path: Path, is_project: bool) -> list[Path]:
    if path.name.endswith(ARCHIVES):
        return sorted(path.parent.glob(path.name))
    if is_project and path.is_dir():
        return [path] if any((path / file).exists() for file in PROJECT_FILES) else []
    return [path] if path.exists() else []


def _relative(name: str, folder: Path) -> str:
    """Return a path of the current folder as it is written from `folder`, in a form that is no package's name."""
    relative = os.path.relpath(name, folder)
    return relative if relative.startswith(".") else f"./{relative}"
