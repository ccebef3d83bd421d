"""The end of `opgate check`: each fault with its script, and then what is known of each op."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TextIO

from opgate.gate.verdict import CellReport, Judgement, State
from opgate.model import DType, FindingKind
from opgate.report import sentences
from opgate.report.faults import Fault, faults_of
from opgate.report.table import MARKS
from opgate.report.terminal import VERDICT_COLOURS, show_message, show_notes, show_other_blocking_findings
from opgate.report.text import Printer, counts, plural

SHOWN_WITH_THEIR_OP = (FindingKind.DELEGATED, FindingKind.SURVIVES_CORRUPTION)
NARROWER_DOMAINS = (
    (re.compile(r"\+(nan|(minus_)?infinite)"), "Domain(special=False)"),
    (re.compile(r"\+(zero|negative|tiny|large|offset)"), "Domain(values=[(LOW, HIGH)])"),
)


def show(judgement: Judgement, stream: TextIO, verbose: bool, without_gradient: Collection[str]) -> None:
    """Print the report, which ends with the verdict. `without_gradient` are the ops that have no gradient cases."""
    out = Printer(stream)
    for report in judgement.backends.values():
        out.line((sentences.platform(report), "dim"))
    by_op: dict[str, list[CellReport]] = defaultdict(list)
    for cell in sorted(judgement.cells, key=lambda cell: list(DType).index(cell.dtype)):
        by_op[cell.op].append(cell)
    for op in sorted(by_op):
        _show_op(out, by_op[op], op in without_gradient)
    for fault in faults_of(judgement.findings):
        _show_fault(out, fault)
    show_other_blocking_findings(out, judgement.findings, verbose)
    out.line()
    show_notes(out, [each for each in judgement.findings if each.kind not in SHOWN_WITH_THEIR_OP], (), verbose)
    proven = sum(cell.state is State.PROVEN for cell in judgement.cells)
    figures = f": {proven} of {plural(len(judgement.cells), 'cell')} proven; cases: {counts(judgement.totals)}"
    delegating = [op for op, cells in by_op.items() if any(cell.delegated for cell in cells)]
    if delegating:
        figures += f"; the framework's own ops did the work of {', '.join(sorted(delegating))}"
    out.line((judgement.verdict.upper(), VERDICT_COLOURS[judgement.verdict]), figures)


def _show_op(out: Printer, cells: Sequence[CellReport], lacks_gradient: bool) -> None:
    out.line()
    out.line((cells[0].op, "bold"))
    width = max(len(cell.dtype) for cell in cells)
    for cell in cells:
        out.line(f"  {cell.dtype:<{width}}  ", (cell.state, MARKS[cell.state][1]), f"  {_cases(cell)}")
    unchecked: dict[str, list[str]] = defaultdict(list)
    for cell in cells:
        for name in cell.checks.unchecked:
            if (name, cell.dtype) != ("accuracy", DType.FP32):  # there it is only ever measured
                unchecked[name].append(cell.dtype)
    passed = sorted({name for cell in cells for name in cell.checks.passed})
    if passed and all(cell.state is State.PROVEN for cell in cells):
        out.line(f"  checked: {', '.join(passed)}")
    missing = [name if len(some) == len(cells) else f"{name} ({' '.join(some)})" for name, some in unchecked.items()]
    if lacks_gradient:
        missing.append("gradients (`grad=True` checks them)")
    if missing:
        out.line(f"  not checked: {', '.join(missing)}")
    called = sorted({name for cell in cells for name in cell.called})
    if called:
        out.line(f"  it called these ops of the framework: {', '.join(called)}")
    delegated = sum(cell.delegated for cell in cells)
    if delegated:
        cases = sum(cell.cases.passed + cell.cases.failed for cell in cells)
        out.line("  ", ("note", "yellow"), f": those ops did all the work in {delegated} of {cases} cases")


def _cases(cell: CellReport) -> str:
    total = plural(cell.cases.passed + cell.cases.failed, "case")
    if cell.cases.failed:
        return f"in {cell.cases.failed} of {total}"
    return f"{total}, but {cell.unnoticed}" if cell.survives else total


def _show_fault(out: Printer, fault: Fault) -> None:
    first = next((finding for finding in fault.findings if finding.script), fault.findings[0])
    others = len(fault.findings) - 1
    out.line()
    out.line(
        (first.kind.upper(), "red"),
        f" {first.cell}  {first.test}",
        f", and {plural(others, 'more case')}" if others else "",
    )
    show_message(out, first)
    for samples, fix in NARROWER_DOMAINS:
        if all(samples.search(finding.test) for finding in fault.findings):
            out.line(f"  if the kernel is not meant for such values, give its entry `domain={fix}`")
            break
    if first.test.endswith("-stray_reads]") and "signal 11" in first.message:
        out.line("  the memory after each input was closed, so the kernel probably reads past the end of one")
    if first.script:
        out.line(f"  script: {first.script}")
    elif first.reproduce:
        out.line(f"  reproduce: {first.reproduce}")
