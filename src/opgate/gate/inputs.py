"""Finds the plans, sessions and bare JUnit files under the paths that the gate is given."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from opgate.gate.verdict import Finding, advisory, lacking
from opgate.junit.find import expand, xml_under
from opgate.junit.merge import GATED_ROOT, MERGED_ROOT, Merger
from opgate.junit.read import Report, root_name
from opgate.junit.write import SESSION_ROOT
from opgate.model import Result, UsageError
from opgate.results import files
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest, Plan, Progress


@dataclass(frozen=True)
class SessionFolder:
    path: Path
    manifest: Manifest
    """Without its jobs' tests, unless a filter kept them few: those of all sessions would not fit in memory."""

    @classmethod
    def open(cls, path: Path) -> "SessionFolder":
        whole = files.read_json(path / files.MANIFEST, Manifest)
        keeps = whole.selection or whole.status is not Progress.FINISHED
        return cls(path, whole if keeps else replace(whole, jobs=tuple(replace(job, tests={}) for job in whole.jobs)))

    def whole(self) -> Manifest:
        return files.read_json(self.path / files.MANIFEST, Manifest)

    @cached_property
    def junit(self) -> Path | None:
        """Its JUnit file, if that is the one which the manifest vouches for."""
        path = self.path / files.JUNIT
        return path if path.is_file() and files.checksum(path) == self.manifest.junit_sha256 else None

    def results(self, merger: Merger | None = None) -> Iterator[Result]:
        if self.manifest.status is Progress.STARTED:
            journal = Journal(self.path / files.JOURNAL)
            if merger:
                merger.add_results(self.manifest.session, journal.results())
            yield from journal.results()
        elif self.junit:
            yield from Report(self.junit, copy=merger.add) if merger else Report(self.junit)


@dataclass
class Inputs:
    plans: list[Plan] = field(default_factory=list)
    sessions: list[SessionFolder] = field(default_factory=list)
    reports: list[Path] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """About what could not be read, or was not."""
    rehearsal: bool = False

    @property
    def damaged(self) -> bool:
        return any(each.kind == "damaged" for each in self.findings)

    @property
    def bare(self) -> bool:
        return bool(self.reports) and not (self.plans or self.sessions or self.damaged)


def gather(paths: Iterable[Path], rehearsal: bool = False) -> Inputs:
    """Rehearsals are passed over, unless they are what is asked for."""
    inputs = Inputs(rehearsal=rehearsal)
    for path in expand(paths):
        if path.is_dir():
            _gather_folder(path, inputs)
        elif root_name(path) in (GATED_ROOT, SESSION_ROOT):
            # By itself it cannot show what is missing.
            raise UsageError(f"{path} was written by an opgate run; give the gate its folder, {path.parent}")
        else:
            inputs.reports.append(path)
    inputs.sessions = [each for each in inputs.sessions if each.manifest.rehearsal == rehearsal]
    return inputs


def _gather_folder(folder: Path, inputs: Inputs) -> None:
    own = sorted(path for name in (files.PLAN, files.MANIFEST) for path in folder.rglob(name))
    for path in own:
        try:
            if path.name == files.PLAN:
                inputs.plans.append(files.read_json(path, Plan))
            else:
                inputs.sessions.append(SessionFolder.open(path.parent))
        except files.DamagedError as error:
            inputs.findings.append(lacking("damaged", str(error)))
    roots = {path: root_name(path) for path in xml_under(folder)}
    for path, root in roots.items():
        if path.name == files.JUNIT and path.with_name(files.MANIFEST) in own:
            continue  # its manifest vouches for it
        if root == SESSION_ROOT:
            inputs.findings.append(lacking("damaged", f"{path} has lost its {files.MANIFEST}; run its session again"))
        elif root == MERGED_ROOT:  # its cases would count twice
            inputs.findings.append(advisory("passed_over", f"{path} is merged output, and was not read"))
        elif root != GATED_ROOT and (root is not None or not own):  # coverage files may lie beside results
            inputs.reports.append(path)
    if not own and set(roots.values()) <= {MERGED_ROOT, GATED_ROOT}:
        inputs.findings.append(lacking("nothing_ran", f"{folder} holds no results"))
