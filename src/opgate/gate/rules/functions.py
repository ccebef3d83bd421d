"""The rules about plain functions, and about `opgate check`."""

from collections import defaultdict
from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.verdict import CellReport, Finding, State, advisory, incomplete
from opgate.model import FindingKind

WHY_UNPROVEN = {
    State.UNSUPPORTED: "the device lacks that dtype; choose others with --dtype",
    State.REACHED: "its cases pass, and would also pass some wrong outputs; give it a sample with varied results",
    State.UNTESTED: "none of its cases entered that kernel",
    State.HELD_UP: "its cases meet the fault of another kernel",
}


def delegated_work(facts: Facts) -> Iterator[Finding]:
    """Note each function whose work the framework's own ops did, in some of its cases or in all."""
    by_op: dict[str, list[CellReport]] = defaultdict(list)
    for cell, report in facts.cells.items():
        by_op[f"{cell.backend}/{cell.op}"].append(report)
    for op, reports in by_op.items():
        delegated = sum(report.delegated for report in reports)
        if delegated:
            cases = sum(report.cases.passed + report.cases.failed for report in reports)
            called = ", ".join(sorted({name for report in reports for name in report.called}))
            message = f"the framework's own ops did all the work of {op} in {delegated} of {cases} cases: {called}"
            yield advisory(FindingKind.DELEGATED, message)


def unproven_in_check(facts: Facts) -> Iterator[Finding]:
    """Keep `opgate check` from passing with a cell that is not proven."""
    if not facts.pipeline.check or any(manifest.spec.selection for manifest in facts.scope.manifests):
        return
    dtypes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for cell, report in facts.cells.items():
        if report.state in WHY_UNPROVEN:
            dtypes[cell.op, _why_unproven(report)].append(cell.dtype)
    for (op, reason), names in dtypes.items():
        yield incomplete(FindingKind.UNPROVEN, f"{op} is not proven in {', '.join(names)}: {reason}")


def _why_unproven(report: CellReport) -> str:
    if report.state is not State.REACHED or report.survives:
        return WHY_UNPROVEN[report.state]
    if report.unentered:
        return f"no case calls {', '.join(report.unentered)}; add an entry for each, or give the op as a `function=`"
    return "the witness sees no kernel of its own, as with a composite op; give the op to its entry as a `function=`"
