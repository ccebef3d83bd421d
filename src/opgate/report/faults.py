"""Groups failed tests by the fault that they show, worst first. The terminal and the page both list these."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from opgate.gate.verdict import Finding, Severity, Since
from opgate.model import FailureKind, FindingKind
from opgate.model.input_classes import UNNAMED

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
    last_good: Since | None
    """The last run in which the test that has failed longest passed."""
    input_classes: list[str]
    """For the severity `edge`, the classes of input that show it, the most frequent first."""
    holds_up: list[str]
    """The other cells whose tests meet the fault, in words."""


def is_failure(finding: Finding) -> bool:
    """Return whether a finding is about a test that went wrong, and not a mere note about a test."""
    return bool(finding.test) and (finding.blocking or bool(finding.waiver) or finding.kind == "old_failure")


def faults_of(findings: Iterable[Finding]) -> list[Fault]:
    """Return the faults: those that block first, and then by input and by the kind of failure."""
    groups: dict[tuple[object, ...], list[Finding]] = defaultdict(list)
    for finding in filter(is_failure, findings):
        is_new = finding.kind is FindingKind.NEW_FAILURE  # a wide waiver must not mix these with the old
        key = (finding.waiver, is_new) if finding.waiver else (finding.kind, subject(finding), finding.failure)
        groups[key].append(finding)
    faults = [_fault(sorted(group, key=_rank)) for group in groups.values()]
    return sorted(faults, key=lambda fault: (not fault.blocking, _rank(fault.findings[0]), -len(fault.cells)))


def subject(finding: Finding) -> str:
    """Return `BACKEND/OP`, or the file or class of a test that aims at no cell."""
    if finding.cell:
        return finding.cell.rpartition("/")[0]
    return f"{finding.session or finding.report} {finding.test.rpartition('::')[0] or finding.test}"


def _rank(finding: Finding) -> tuple[bool, int]:
    return finding.edge, KINDS.index(finding.failure.kind) if finding.failure else len(KINDS)


def _fault(findings: list[Finding]) -> Fault:
    worst = findings[0]
    oldest = min(findings, key=lambda finding: (finding.since is None, finding.since.time if finding.since else ""))
    input_classes = Counter(finding.input_class or UNNAMED for finding in findings if worst.edge)
    return Fault(
        title=" ".join(worst.waiver.split()) or f"{subject(worst)}: {worst.failure or worst.kind}",
        blocking=worst.blocking,
        severity=Severity.EDGE if worst.edge else Severity.ORDINARY,
        findings=findings,
        cells=list(dict.fromkeys(finding.cell for finding in findings if finding.cell)),
        since=oldest.since,
        last_good=oldest.last_good,
        input_classes=[name for name, _ in input_classes.most_common()],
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
