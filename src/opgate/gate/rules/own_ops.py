"""The rule about a project's own ops: each needs a proof, on some backend and in some dtype."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding, State, Verdict, incomplete
from opgate.model import Cell, FindingKind

SETTLED = (State.PROVEN, State.FAILED, State.FALLBACK, State.HELD_UP)
"""Each of the last three has a finding or a waiver of its own."""
NO_CAUSE = (FindingKind.NOTHING_RAN, FindingKind.COVERAGE)
"""These do not say which op lacks a proof, or why."""


def unproven_ops(facts: Facts) -> Iterator[Finding]:
    """Keep a full gate from passing while one of the `own_ops` has no proven cell."""
    if not facts.scope.full or not own_backends(facts):
        return
    cells_by_op = own_cells(facts)
    # A failed or missing test may be the one that would prove the op.
    has_other_cause = any(finding.blocking and finding.kind not in NO_CAUSE for finding in facts.findings)
    if not cells_by_op and not has_other_cause:
        fix = "give each kernel an entry (docs/check.md), or name the module that registers the ops in `preload`"
        yield incomplete(FindingKind.UNPROVEN, f"none of the project's own ops was found, so nothing is proven; {fix}")
    for op, cells in cells_by_op.items():
        if any(facts.cells[cell].state in SETTLED for cell in cells):
            continue
        cells.sort(key=lambda cell: facts.cells[cell].state is not State.REACHED)  # such a cell has more to explain
        finding = facts.waivable(FindingKind.UNPROVEN, f"{op} is not proven: {_reason(facts, cells)}", cells[0])
        if not finding.blocking or not has_other_cause:
            yield as_incomplete(finding)


def as_incomplete(finding: Finding) -> Finding:
    """Return a finding that, unless it is waived, makes the run incomplete and does not fail it."""
    return msgspec.structs.replace(finding, verdict=Verdict.INCOMPLETE) if finding.blocking else finding


def needs_no_proof(facts: Facts, cell: Cell) -> bool:
    """Return whether a cell that shows no fault belongs to an own op which another cell proves, or may yet prove."""
    if cell.backend not in own_backends(facts) or facts.cells[cell].state not in (State.UNTESTED, State.REACHED):
        return False
    return any(facts.cells[other].state in (State.PROVEN, State.NOT_RUN) for other in own_cells(facts)[cell.op])


def own_backends(facts: Facts) -> list[str]:
    """Return the judged backends that have `own_ops`."""
    configs = facts.pipeline.config.backends
    return [name for name, config in configs.items() if config.own_ops is not None and name in facts.backends]


def own_cells(facts: Facts) -> dict[str, list[Cell]]:
    """Return the cells of those backends, by op."""
    backends = own_backends(facts)
    cells_by_op: dict[str, list[Cell]] = defaultdict(list)
    for cell in facts.cells:
        if cell.backend in backends:
            cells_by_op[cell.op].append(cell)
    return cells_by_op


def _reason(facts: Facts, cells: Sequence[Cell]) -> str:
    reports = [facts.cells[cell] for cell in cells]
    for report in reports:
        if report.state is State.REACHED and report.tighten:
            return f"{report.tighten} also passes when the output is wrong; compare every element with a reference"
        if report.weak_case:
            return f"{report.weak_case} also passes when the output is wrong; {report.how_to_prove}"
        if report.unentered:
            return f"no test enters {', '.join(report.unentered)}, and each overload with its own kernel needs one"
        if report.state is State.REACHED:
            return "tests enter it, but opgate could not show that an assertion of theirs detects a wrong output"
        if report.failing:
            return f"only failing tests enter it, such as {report.failing[0]}; fix that failure first"
    other_dtypes = sorted({cell.dtype for cell in facts.entered if cell.op == cells[0].op})
    if other_dtypes:
        return f"its tests use only {', '.join(other_dtypes)}; add that to the backend's `dtypes`"
    backends = ", ".join(dict.fromkeys(cell.backend for cell in cells))
    return (
        f"no passing test entered its kernel on {backends}; add a test, or add the backend of the device that it needs"
    )
