"""Groups failed tests by the fault that they show, worst first. The terminal and the page both list these."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from opgate.gate.verdict import Finding, Severity, Since
from opgate.model import FailureKind

KINDS = list(FailureKind)


@dataclass(frozen=True)
class Fault:
    """The failures that one reason excuses, or else those of one op that have one signature."""

    title: str
    blocking: bool
    severity: Severity
    findings: list[Finding]
    """The worst first."""
    cells: list[str]
    since: Since | None
    holds_up: list[str]
    """The other cells whose tests meet the fault, in words."""


def is_failure(finding: Finding) -> bool:
    """Return whether a finding is about a test that went wrong, and not a mere note about a test."""
    return bool(finding.test) and (finding.blocking or bool(finding.waiver) or finding.kind == "old_failure")


def faults_of(findings: Iterable[Finding]) -> list[Fault]:
    """Return the faults: those that block first, and then by input and by the kind of failure."""
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in filter(is_failure, findings):
        key = (finding.waiver,) if finding.waiver else (finding.kind, _subject(finding), finding.failure)
        groups[key].append(finding)
    faults = [_fault(sorted(group, key=_rank)) for group in groups.values()]
    return sorted(faults, key=lambda fault: (not fault.blocking, _rank(fault.findings[0]), -len(fault.cells)))


def _subject(finding: Finding) -> str:
    """Return `BACKEND/OP`, or the file or class of a test that aims at no cell."""
    if finding.cell:
        return finding.cell.rpartition("/")[0]
    return f"{finding.session or finding.report} {finding.test.rpartition('::')[0] or finding.test}"


def _rank(finding: Finding) -> tuple[bool, int]:
    return finding.edge, KINDS.index(finding.failure.kind) if finding.failure else len(KINDS)


def _fault(findings: list[Finding]) -> Fault:
    worst = findings[0]
    return Fault(
        title=" ".join(worst.waiver.split()) or f"{_subject(worst)}: {worst.failure or worst.kind}",
        blocking=worst.blocking,
        severity=Severity.EDGE if worst.edge else Severity.ORDINARY,
        findings=findings,
        cells=list(dict.fromkeys(finding.cell for finding in findings if finding.cell)),
        since=min((each.since for each in findings if each.since), key=lambda since: since.time, default=None),
        holds_up=held_up_by(findings),
    )


def held_up_by(findings: Iterable[Finding]) -> list[str]:
    """Return the cells that some findings hold up, and then those of which they hold up only the gradient."""
    cells: set[str] = set()
    gradients: set[str] = set()
    for finding in findings:
        cells.update(finding.holds_up)
        gradients.update(finding.holds_up_gradients)
    return [*sorted(cells), *(f"the gradient of {cell}" for cell in sorted(gradients - cells))]
