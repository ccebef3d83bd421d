"""Compares what a Dask worker would test with what its client has, by content. Each has a checkout of its own.

That is the commit and its changes, the pipeline, the `run: false` waivers, opgate and the plugin, what `install` names,
the files that a suite names, and any other file of the checkout that a job reads from Python. Each host keeps its own
interpreter, variables and programs, and any build folder or absolute path that the client lacks.
"""

import contextlib
import importlib.metadata
import importlib.util
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from opgate.model import Job, UsageError
from opgate.model.access import Access, AccessKind, file_state
from opgate.model.speed import OtherBuild
from opgate.pipeline.pipeline import Pipeline
from opgate.plan.origin import git, repository_root
from opgate.results.files import home
from opgate.results.manifest import SessionSpec
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.builds.environment import is_framework
from opgate.run.builds.file_stamps import content_digest, digest, is_code, walk
from opgate.run.builds.requirements import read_entries, with_listed
from opgate.run.jobs.context import SuiteInSession
from opgate.run.resuming.fingerprint import settings

SOURCE = "{source}"
PIPELINE = "{pipeline}"
CURRENT = "{current}"
PYTHON_FILES = "/**/*.py"
"""Ends the label that stands for the names of a folder's Python files."""
OPTIONAL = "?"
"""Begins the label of a file that a worker need not have."""


class Checkout:
    """One host's files. A label, such as `{pipeline}/../tests/a.json`, names the same file on every host."""

    def __init__(self, pipeline: Pipeline, wheels: Sequence[str]) -> None:
        self._pipeline = pipeline
        self._wheels = wheels
        folder = pipeline.resolve(".")
        self._anchors = {SOURCE: pipeline.source or folder, PIPELINE: folder, CURRENT: Path.cwd()}
        repository = repository_root(folder)
        self._has_git = repository is not None
        self._root = repository or (Path.cwd() if folder.is_relative_to(Path.cwd()) else folder)
        judged_later = (pipeline.path, home(), *pipeline.waiver_files, *pipeline.written_by_gate)
        self._ignored = frozenset(map(os.path.realpath, judged_later))

    def describe(self, spec: SessionSpec, jobs: Sequence[Job]) -> dict[str, str]:
        """On the client, return the digest of all that a session names, by label."""
        digests = self._programs(spec.backend)
        installs = list(self._installs(spec))
        for label in dict.fromkeys([*installs, *map(self._label, self._suite_inputs(spec, jobs))]):
            digests |= {inner: self._digest(inner) for inner in self._labels_under(label)}
        # Nobody sees what a build or a command opens, so all that git does not vouch for may be what they test.
        for label in dict.fromkeys([*installs, *map(self._label, self._suite_inputs(spec, jobs, only_commands=True))]):
            digests |= {OPTIONAL + inner: self._digest(inner) for inner in self._untracked_code(label)}
        return digests

    def require_same(self, spec: SessionSpec, client: Mapping[str, str]) -> None:
        """On a worker, refuse to work if anything differs from the client's description."""
        programs = self._programs(spec.backend)
        for key, expected in client.items():
            label = key.removeprefix(OPTIONAL)
            own = programs.get(label) or self._digest(label)
            may_be_missing = key.startswith((OPTIONAL, "/"))  # nothing says that every host has an absolute path
            if own != expected and (own or not may_be_missing):
                what = label if label in programs else os.path.normpath(self._path(label))
                raise UsageError(f"a worker differs from the client in {what}; update the worker's, and run again")

    def describe_reads(self, accesses: Iterable[Access]) -> dict[str, str]:
        """On a worker, return the digests of the checkout's files that a job has read, and that no test has written."""
        accesses = list(accesses)
        written = {access.path for access in accesses if access.kind is AccessKind.WROTE}
        digests = {}
        for access in accesses:
            if access.kind is not AccessKind.READ or access.is_new or access.path in written:
                continue
            path = Path(access.path)
            is_unchanged = file_state(access.path)[0] == access.state
            if is_unchanged and not path.is_relative_to(home()) and not self._is_broad(path):
                label = self._label(path)
                if not label.startswith("/"):
                    digests[label] = self._digest(label)
        return digests

    def other_read(self, worker: Mapping[str, str]) -> str | None:
        """On the client, return a file that a job has read on a worker, and that differs here."""
        for label, theirs in worker.items():
            path = Path(os.path.normpath(self._path(label)))
            if (path.exists() or path.is_relative_to(self._root)) and self._digest(label) != theirs:
                return str(path)
        return None

    def _programs(self, backend: str) -> dict[str, str]:
        plugins = importlib.metadata.entry_points(group="opgate.backends", name=backend)
        packages = sorted({"opgate", *(plugin.module.partition(".")[0] for plugin in plugins)})
        digests = {f"the code of {package}": _package_digest(package) for package in packages}
        return digests | {"`gate.evidence` or a `run: false` waiver": settings(self._pipeline)}

    def _suite_inputs(self, spec: SessionSpec, jobs: Sequence[Job], only_commands: bool = False) -> Iterator[Path]:
        pipeline = self._pipeline
        runtime = BackendRuntime(pipeline, spec.backend)
        if runtime.config.claims:
            yield pipeline.resolve(runtime.config.claims)
        for name in pipeline.sessions[spec.session].suites:
            context = _WithoutPackages(runtime, spec, name)
            suite = context.suite
            if only_commands and suite.needs_framework:
                continue
            yield from map(Path, suite.op_modules(pipeline.folders))
            yield from suite.import_folders(pipeline.folders)
            with contextlib.suppress(UsageError):  # a folder that the client lacks is each worker's own, as a build is
                yield from map(pipeline.folders.locate, suite.test_files(name, pipeline.folders))
                yield from suite.inputs(context, [job for job in jobs if job.suite == name])

    def _installs(self, spec: SessionSpec) -> Iterator[str]:
        """Yield the labels of the wheels and the projects to install. The client must have each relative path."""
        config = self._pipeline.backend(spec.backend)
        for entry in with_listed(read_entries(self._wheels, Path.cwd())):
            if entry.path and not any(map(os.path.isabs, self._wheels)) and entry.path.is_relative_to(Path.cwd()):
                yield f"{CURRENT}/{entry.path.relative_to(Path.cwd())}"
            elif entry.path:
                yield entry.place
        packages = []
        if self._wheels or not (spec.python or config.python):
            packages += [package for package in config.install if not (self._wheels and is_framework(package))]
        for name in self._pipeline.sessions[spec.session].suites:
            for setting in vars(self._pipeline.suite(name)).values():
                if isinstance(setting, OtherBuild):
                    packages += setting.install
        try:
            entries = with_listed(read_entries(packages, self._anchors[PIPELINE]))
        except UsageError:
            if not any(map(os.path.isabs, packages)):
                raise
            entries = read_entries([package for package in packages if package[0] not in "/-"], self._anchors[PIPELINE])
        yield from (self._label(entry.path) for entry in entries if entry.path)

    def _labels_under(self, label: str) -> Iterator[str]:
        path = self._path(label)
        if not path.is_dir():
            is_hosts_program = label.startswith("/") and os.access(path, os.X_OK) and path.suffix != ".whl"
            if path.exists() and not is_hosts_program:
                yield label
            return
        # Logs and scratch files lie in such a folder too. git vouches for it, and so do the files that jobs open.
        is_broad = self._is_broad(path)
        if is_broad and self._has_git:
            return
        root = os.path.realpath(path)
        for file, status in walk(path, self._ignored):
            if not is_broad or is_code(file, status):
                yield label + file.removeprefix(root)
        if not is_broad:
            yield label + PYTHON_FILES

    def _untracked_code(self, label: str) -> Iterator[str]:
        path = self._path(label)
        if path.is_dir() and self._has_git and self._is_broad(path):
            tracked = set(os.fsdecode(git(path, "ls-files", "-z") or b"").split("\0"))
            for file, status in walk(path, self._ignored):
                name = os.path.relpath(file, path.resolve())
                if name not in tracked and is_code(file, status):
                    yield f"{label}/{name}"

    def _is_broad(self, path: Path) -> bool:
        return any(anchor.resolve().is_relative_to(path.resolve()) for anchor in self._anchors.values())

    def _digest(self, label: str) -> str:
        """Return the digest of a file, or of the names in a folder. It is empty if there is nothing."""
        path = self._path(label.removesuffix(PYTHON_FILES))
        if not path.is_dir():
            return content_digest(path)[:16]
        if label.endswith(PYTHON_FILES):
            names = [os.path.relpath(file, path.resolve()) for file, _ in walk(path, self._ignored)]
            return digest(sorted(name for name in names if name.endswith(".py")))[:16]
        return file_state(str(path))[0]

    def _label(self, path: Path) -> str:
        source = self._pipeline.source
        for folder in (source, source.resolve()) if source else ():
            if path.is_relative_to(folder):
                return f"{SOURCE}/{path.relative_to(folder)}"
        folder = self._anchors[PIPELINE]
        if path.is_relative_to(folder) or path.is_relative_to(self._root):
            return f"{PIPELINE}/{os.path.relpath(path, folder)}"
        return str(path)

    def _path(self, label: str) -> Path:
        anchor, _, rest = label.partition("/")
        return self._anchors[anchor] / rest if anchor in self._anchors else Path(label)


class _WithoutPackages(SuiteInSession):
    """A suite on the client, which installs no framework."""

    def installed(self, python: Path | None = None) -> list[Path]:
        return []


def _package_digest(package: str) -> str:
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        return "none"
    top = Path(spec.origin).parent if spec.submodule_search_locations else Path(spec.origin)
    sources = [file for file, _ in walk(top, frozenset()) if file.endswith((".py", ".h", ".cc"))]
    return digest(sorted(map(content_digest, sources)))[:16]
