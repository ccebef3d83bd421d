"""What the gate's rules look at."""

from dataclasses import dataclass, field
from pathlib import Path

from opgate.gate.commands import Commands
from opgate.gate.consistency import ConsistentResults
from opgate.gate.inputs import Inputs
from opgate.gate.outcomes import Outcomes
from opgate.gate.random_samples import RandomSamples
from opgate.gate.scope import Scope
from opgate.gate.verdict import BackendReport, CellReport, Finding, Judgement, Verdict
from opgate.gate.waivers import WaiverLookup
from opgate.junit.counting import Totals
from opgate.junit.session import SessionFolder
from opgate.model import Cell, FindingKind
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.waiver_index import Subject
from opgate.results.manifest import Manifest


@dataclass(frozen=True)
class SessionFacts:
    """What reading one session's results, or one shard's, has shown."""

    folder: SessionFolder
    totals: Totals
    missing: list[str]
    """The planned tests that have no result."""
    executed_suites: set[str]
    """The suites of which some test was not skipped."""

    @property
    def manifest(self) -> Manifest:
        """Return the session's manifest."""
        return self.folder.manifest

    @property
    def name(self) -> str:
        """Return the session's name."""
        return self.folder.manifest.spec.session


@dataclass(frozen=True)
class ReportFacts:
    """What reading another tool's JUnit file has shown."""

    path: Path
    executed: int
    hidden: int
    """The failures that only the file's headers admit."""


@dataclass(frozen=True, kw_only=True)
class Facts:
    """All that is known once the results have been read."""

    pipeline: Pipeline
    """Empty when only other tools' reports are judged."""
    inputs: Inputs
    """All that was found under the gate's paths."""
    consistent: ConsistentResults
    """The part of the inputs that belongs to one run, and why the rest does not."""
    scope: Scope
    """Whether the gate is full, what it expects, and every judged session's manifest."""
    sessions: list[SessionFacts]
    """The sessions that got as far as running. `scope.manifests` has the others too."""
    reports: list[ReportFacts]
    """Other tools' JUnit files."""
    totals: Totals
    backends: dict[str, BackendReport]
    """Each backend's figures, build and claims."""
    cells: dict[Cell, CellReport]
    """The state of each cell that counts."""
    entered: frozenset[Cell]
    """The cells that a passing test entered, claimed or not."""
    tolerances: dict[str, dict[str, str]]
    """The tolerances that were used, as `Judgement.tolerances` holds them."""
    outcomes: Outcomes
    """Which tests passed, failed, were skipped or were flaky, by session."""
    random_samples: RandomSamples
    waivers: WaiverLookup
    baseline: Judgement | None
    commands: Commands
    findings: list[Finding] = field(default_factory=list)
    """What the rules before this one in the list have found."""

    @property
    def is_comparable(self) -> bool:
        """Return whether the cells can be held against a baseline or a change. A missing shard may hold a proof."""
        return not self.inputs.rehearsal and not self.scope.missing_shards

    @property
    def is_complete(self) -> bool:
        """Return whether no rule so far has found something missing."""
        return all(finding.verdict is not Verdict.INCOMPLETE for finding in self.findings)

    def waivable(
        self,
        kind: FindingKind,
        message: str,
        cell: Cell | None = None,
        test: str = "",
        backend: str = "",
        session: str = "",
    ) -> Finding:
        """Return a finding about a cell, or about a backend's test, which fails the run unless a waiver accepts it."""
        if cell:
            backend = cell.backend
        build = self.backends.get(backend, BackendReport()).build
        subject = Subject(backend, build.version if build else "", session, test, cell)
        waiver, written_for = self.waivers.for_finding(kind, subject)
        if waiver:
            return self.waivers.applied(Finding(kind, False, message, cell=str(cell or "")), waiver)
        if written_for:
            message += f"; its waiver is for {written_for}, not '{kind}'"
        return Finding(kind, True, message, Verdict.FAIL, cell=str(cell or ""))
