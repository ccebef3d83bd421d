"""Reads the results in a session's folder."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from opgate.junit.merge import Merger
from opgate.junit.read import Report
from opgate.model import Job, Result
from opgate.results import files
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest, SessionStatus, read_jobs


@dataclass(frozen=True)
class SessionFolder:
    """A session's folder and its manifest."""

    path: Path
    manifest: Manifest

    @classmethod
    def open(cls, path: Path) -> "SessionFolder":
        """Read a manifest without its jobs' tests, unless they are few: all sessions' would not fit in memory."""
        manifest = Manifest.read(path)
        if not manifest.spec.selection and manifest.progress.status is SessionStatus.FINISHED:
            manifest = replace(manifest, jobs=tuple(replace(job, tests={}) for job in manifest.jobs))
        return cls(path, manifest)

    def whole_manifest(self) -> Manifest:
        """Return the manifest with all its tests."""
        return Manifest.read(self.path)

    def jobs(self) -> tuple[Job, ...]:
        """Return the jobs with all their tests."""
        return read_jobs(self.path)

    @cached_property
    def junit(self) -> Path | None:
        """Return the session's JUnit file, if that is the file which the manifest vouches for."""
        path = self.path / files.JUNIT
        if path.is_file() and files.checksum(path) == self.manifest.progress.junit_sha256:
            return path
        return None

    def results(self, merger: Merger | None = None) -> Iterator[Result]:
        """Yield the session's results, from its journal if it did not finish. `merger` gets them too."""
        if self.manifest.progress.status is SessionStatus.STARTED:
            results = list(Journal(self.path / files.JOURNAL).results())
            if merger:
                merger.add_results(self.manifest.spec.session, results)
            yield from results
        elif self.junit:
            yield from Report(self.junit, copy=merger.add if merger else None)
