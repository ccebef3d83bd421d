"""The interpreters that hold a framework: one for each list of packages, shared by all sessions."""

import hashlib
import importlib.metadata
import json
import logging
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from filelock import FileLock

from opgate.model import UsageError
from opgate.model.secrets import redact
from opgate.plan.origin import git
from opgate.plugin import Install
from opgate.results.files import checksum, home, write_json
from opgate.run.builds.file_stamps import BUILD_FOLDER, ENVIRONMENT_STAMP, content_digest, digest, walk
from opgate.run.builds.requirements import Entry, Kind, list_text, read_entries, with_listed

LARGE_FILE = 64 << 20
"""In a project's folder, a larger file is compared by its size and time of change. It may be a checkpoint."""

# What each framework imports without declaring it.
COMPANIONS = {"paddle": ("setuptools",), "torch": ("numpy",)}

log = logging.getLogger(__name__)


def is_framework(requirement: str) -> bool:
    """Return whether a requirement or a wheel's path names Paddle or PyTorch itself."""
    return re.match(r"paddlepaddle|torch(?![a-z])", Path(requirement).name, re.IGNORECASE) is not None


def provision(install: Install, framework: str, folder: Path, base: Path | None = None) -> Path:
    """Return the interpreter of an environment that holds today's content of `install`, and install what it lacks.

    Paths are relative to `folder`. The environment has the controller's version of Python. If `base` is given, the
    environment is made from that interpreter instead, and sees that interpreter's system packages.
    """
    index = ["--extra-index-url", install.index] if install.index else []
    entries = read_entries([*install.packages, *COMPANIONS[framework], *index], folder)
    virtualenv_arguments = []
    if base:
        virtualenv_arguments = ["--python", str(base), "--system-site-packages"]
    # Every path is in the key, so two checkouts never share an environment that holds the code of one of them.
    key = _cache_key(virtualenv_arguments, _words(with_listed(entries)))
    environment = _Environment(home() / "envs" / f"{framework}-{key}", entries, " ".join(install.packages))
    with FileLock(f"{environment.folder}.lock"):
        if not environment.update():
            environment.create(virtualenv_arguments)
    return environment.python


class _Environment:
    """A virtual environment. Its stamp file lists a digest for each entry that can change, as it was installed."""

    def __init__(self, folder: Path, entries: Sequence[Entry], label: str) -> None:
        self.folder = folder
        self.python = folder / "bin" / "python"
        self._entries = entries
        self._all = with_listed(entries)
        self._changing = [entry for entry in self._all if entry.place]
        self._options = _words(entry for entry in self._all if entry.kind in (Kind.OPTION, Kind.LINKS))
        self._label = label
        self._stamp_file = folder / ENVIRONMENT_STAMP

    def create(self, virtualenv_arguments: Sequence[str]) -> None:
        """Make the environment anew, and install everything."""
        log.info("installing %s into %s", self._label, self.folder)
        self._stamp_file.unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        self._run(sys.executable, "-m", "virtualenv", "--no-periodic-update", *virtualenv_arguments, self.folder)
        stamps = [self._stamp(entry) for entry in self._changing]  # first, so that an edit meanwhile is seen next time
        wheels = [entry for entry in self._all if entry.kind is not Kind.OPTION and ".whl" in entry.words[-1]]
        if virtualenv_arguments and wheels:  # pip passes over a wheel whose version the system's packages have
            self._install(["--force-reinstall", "--no-deps", *self._options, *_words(wheels)])
        if "--no-build-isolation" in self._options:  # a project's build then imports what the other entries install
            self._install(_words(entry for entry in self._entries if entry.kind is not Kind.PATH))
        self._install(_words(self._entries))
        self._stamp_file.write_text(json.dumps([*stamps, self._dependencies()] if stamps else []))

    def update(self) -> bool:
        """Install again just the packages whose code has changed. Return False if the environment must be made anew."""
        try:
            stored = json.loads(self._stamp_file.read_text())
        except (OSError, ValueError):
            return False
        if not self.python.exists():
            return False
        stamps = {entry: self._stamp(entry) for entry in self._changing}
        stale = [entry for entry, stamp in stamps.items() if stamp not in stored]
        if not stale:
            return True
        if not stored or any(entry.kind in (Kind.LIST, Kind.LINKS) for entry in stale):
            return False
        log.info("installing %s again, because it has changed", " ".join(_words(stale)))
        dependencies = stored[-1]
        # If pip fails or is killed, neither the old code nor the new counts as installed.
        write_json(self._stamp_file, [*(stamp for stamp in stamps.values() if stamp in stored), dependencies])
        self._install(["--force-reinstall", "--no-deps", *self._options, *_words(stale)])
        if self._dependencies() != dependencies:  # a dependency that was dropped must not stay behind
            return False
        write_json(self._stamp_file, [*stamps.values(), dependencies])
        return True

    def _stamp(self, entry: Entry) -> str:
        if entry.kind is Kind.LIST:
            content: object = list_text(entry)
        elif entry.path:
            content = _folder_content(entry.path) if entry.path.is_dir() else content_digest(entry.path)
        elif entry.place.startswith("git+"):
            url = urlsplit(entry.place.removeprefix("git+"))
            path, _, revision = url.path.partition("@")
            content = self._run("git", "ls-remote", f"{url.scheme}://{url.netloc}{path}", revision or "HEAD")
        else:  # a server's times and tags do not show every new build
            with TemporaryDirectory() as scratch:
                self._pip("download", "--no-deps", "--no-cache-dir", "--dest", scratch, *self._options, entry.words[-1])
                content = [checksum(file) for file in Path(scratch).iterdir()]
        return digest((entry.words, content))

    def _dependencies(self) -> str:
        """Return a digest of what the installed packages require."""
        folders = [str(folder) for folder in self.folder.glob("lib/*/site-packages")]
        packages = importlib.metadata.distributions(path=folders)
        return digest(sorted((package.name, sorted(package.requires or ())) for package in packages))

    def _install(self, arguments: Sequence[str]) -> None:
        projects = [entry.path for entry in self._all if entry.kind is Kind.PATH and entry.path and entry.path.is_dir()]
        # pip keeps a download, and the wheel that it built from an sdist, under the name of its link.
        is_cacheable = all(
            entry.kind is Kind.LIST or entry.path in projects or (entry.path and entry.path.suffix == ".whl")
            for entry in self._changing
        )
        with _clean_builds(projects) as variables:
            self._pip("install", *arguments, *([] if is_cacheable else ["--no-cache-dir"]), variables=variables)

    def _pip(self, *arguments: str, variables: Mapping[str, str] | None = None) -> None:
        # pip and not uv, because pip reads the mirrors and wheel folders that a site has configured.
        self._run(self.python, "-m", "pip", "--disable-pip-version-check", *arguments, variables=variables)

    def _run(self, *command: str | Path, variables: Mapping[str, str] | None = None) -> str:
        env = {**os.environ, **(variables or {})}
        process = subprocess.run(command, env=env, capture_output=True, text=True, errors="replace", check=False)
        if process.returncode:
            errors = process.stderr.strip().splitlines()
            cause = errors[-1] if errors else "no message"
            fix = "correct the backend's `install`, or name an interpreter with `python`"
            raise UsageError(redact(f"cannot install {self._label} ({cause}); {fix}"))
        return process.stdout


@contextmanager
def _clean_builds(projects: Sequence[Path]) -> Iterator[dict[str, str]]:
    """Provide the variables with which setuptools builds in an empty folder. Its `build/` keeps deleted modules."""
    with TemporaryDirectory(prefix=BUILD_FOLDER) as scratch:
        name = Path(scratch).name  # relative, so that each project has a folder of its own
        settings = Path(scratch, "setup.cfg")
        settings.write_text(f"[build]\nbuild_base = {name}\n")
        try:
            yield {"DIST_EXTRA_CONFIG": str(settings)} if projects else {}
        finally:
            for project in projects:
                shutil.rmtree(project / name, ignore_errors=True)


def _folder_content(folder: Path) -> object:
    """Return all that a build may read: the folder's files, ignored ones too, and the rest of its checkout."""
    contents = []
    for path, status in walk(folder, frozenset([os.path.realpath(home())])):
        is_large = status.st_size > LARGE_FILE
        contents.append((path, (status.st_size, status.st_ctime_ns) if is_large else content_digest(path)))
    changes = git(folder, "diff", "--submodule=diff", "--ignore-submodules=none", "HEAD")
    return sorted(contents), git(folder, "rev-parse", "HEAD"), changes


def _words(entries: Iterable[Entry]) -> list[str]:
    return [word for entry in entries for word in entry.words]


def _cache_key(virtualenv_arguments: list[str], pip_arguments: list[str]) -> str:
    interpreter = virtualenv_arguments or sys.version_info[:2]
    return hashlib.sha256(repr((interpreter, pip_arguments)).encode()).hexdigest()[:12]
