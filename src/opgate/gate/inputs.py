"""Finds the plans, sessions and bare JUnit files under the paths that the gate is given."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from opgate.gate.verdict import Finding, advisory, incomplete
from opgate.junit.find import expand, xml_under
from opgate.junit.parse import root_name
from opgate.junit.roots import GATED_ROOT, MERGED_ROOT, SESSION_ROOT
from opgate.junit.session import SessionFolder
from opgate.model import FindingKind, UsageError
from opgate.model.line_coverage import LineCoverage
from opgate.results import files
from opgate.results.plan import Origin, Plan


@dataclass
class Inputs:
    """All that the gate judges."""

    plans: list[Plan] = field(default_factory=list)
    sessions: list[SessionFolder] = field(default_factory=list)
    reports: list[Path] = field(default_factory=list)
    """Other tools' JUnit files."""
    findings: list[Finding] = field(default_factory=list)
    """About what could not be read, or was passed over."""
    damaged_folders: dict[Finding, Path] = field(default_factory=dict)
    """The folder of each damaged file that one of the findings is about."""
    superseded: list[SessionFolder] = field(default_factory=list)
    """The sessions from before a refused run. They do not count, but a new run may resume them."""
    rehearsal: bool = False
    checkout: Origin | None = None
    """The origin of the checkout in which the gate runs. The driver fills this in, since the gate runs no git."""
    must_be_of_checkout: bool = False
    """Nobody named the results, so those of this checkout are meant."""
    line_coverage: LineCoverage | None = None
    """Filled in by the driver too, where the pipeline has `changed_lines`."""

    @property
    def damaged(self) -> bool:
        """Return whether a result file could not be read."""
        return any(finding.kind is FindingKind.DAMAGED for finding in self.findings)

    @property
    def bare(self) -> bool:
        """Return whether there are only other tools' reports, which need no pipeline."""
        is_lacking = any(finding.kind in (FindingKind.DAMAGED, FindingKind.INTERRUPTED) for finding in self.findings)
        return bool(self.reports) and not (self.plans or self.sessions or is_lacking)


def gather(paths: Iterable[Path], rehearsal: bool = False, current_only: bool = False) -> Inputs:
    """Return the inputs at these paths. Rehearsals are passed over, unless they are what is asked for.

    With `current_only`, so are results from before a refused run. They can still be explained, or serve as a baseline.
    """
    inputs = Inputs(rehearsal=rehearsal)
    for path in expand(paths):
        if path.is_dir():
            _gather_folder(path, inputs, _superseded(path, inputs) if current_only else ())
        elif root_name(path) in (GATED_ROOT, SESSION_ROOT):
            # By itself such a file cannot show what is missing.
            raise UsageError(f"{path} was written by an opgate run; give the gate its folder, {path.parent}")
        else:
            inputs.reports.append(path)
    inputs.sessions = [folder for folder in inputs.sessions if folder.manifest.spec.rehearsal == rehearsal]
    return inputs


def _superseded(folder: Path, inputs: Inputs) -> list[Path]:
    """Return the folders whose results are older than a run that did not take place, and block on them."""
    marked = sorted(mark.parent for mark in folder.rglob(files.SUPERSEDED) if mark.is_file())
    marked = [path for path in marked if files.REHEARSAL not in path.relative_to(folder).parts]
    for path in marked:
        with suppress(files.DamagedError):  # the top folder has no manifest
            inputs.superseded.append(SessionFolder.open(path))
    if marked:
        message = (
            f"{marked[0]} is from before a run that was refused, or stopped as it began; "
            f"the files named `{files.SUPERSEDED}` keep the old results from counting"
        )
        inputs.findings.append(incomplete(FindingKind.INTERRUPTED, message))
    return marked


def _add_damaged(inputs: Inputs, message: str, folder: Path) -> None:
    finding = incomplete(FindingKind.DAMAGED, message)
    inputs.findings.append(finding)
    inputs.damaged_folders[finding] = folder


def _gather_folder(folder: Path, inputs: Inputs, left_out: Collection[Path]) -> None:
    own_files = sorted([*folder.rglob(files.PLAN), *folder.rglob(files.MANIFEST)])
    for path in own_files:
        try:
            if path.name == files.PLAN:
                inputs.plans.append(files.read_json(path, Plan))
            elif path.parent not in left_out:
                inputs.sessions.append(SessionFolder.open(path.parent))
        except files.DamagedError as error:
            _add_damaged(inputs, error.problem, path.parent)

    roots = {path: root_name(path) for path in xml_under(folder)}
    for path, root in roots.items():
        has_manifest = path.name == files.JUNIT and path.with_name(files.MANIFEST) in own_files
        is_other_xml = root is None and own_files  # coverage files may lie beside results
        if has_manifest or is_other_xml or root == GATED_ROOT:
            continue
        if root == SESSION_ROOT:
            _add_damaged(inputs, f"{path} has lost its {files.MANIFEST}", path.parent)
        elif root == MERGED_ROOT:  # its cases would count twice
            inputs.findings.append(advisory(FindingKind.PASSED_OVER, f"{path} is merged output, and was not read"))
        else:
            inputs.reports.append(path)
    if not own_files and set(roots.values()) <= {MERGED_ROOT, GATED_ROOT}:
        inputs.findings.append(incomplete(FindingKind.NOTHING_RAN, f"{folder} holds no results"))
