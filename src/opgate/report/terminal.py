"""The end of a run: an op × dtype table for each backend, the failures, and the verdict."""

import math
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TextIO

from opgate.gate.verdict import BackendReport, CellReport, Finding, Judgement, State, Verdict
from opgate.model import DType
from opgate.report.progress import counts
from opgate.report.text import Printer

MAX_FAILURES = 30
MAX_NOTES = 5
"""Advisory findings shown for each kind."""
DETAIL_LINES = 8
MARKS = {
    State.PROVEN: ("ok", "green"),
    State.REACHED: ("~", "yellow"),
    State.FAILED: ("FAIL", "red"),
    State.FALLBACK: ("BACK", "red"),
    State.NOT_RUN: ("?", "red"),
    State.UNTESTED: (".", "dim"),
    State.UNSUPPORTED: ("n/a", "dim"),
}
VERDICT_COLOURS = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.INCOMPLETE: "yellow"}

Part = tuple[str, str]


def show(judgement: Judgement, stream: TextIO) -> None:
    out = Printer(stream)
    for name, report in judgement.backends.items():
        if report.claimed is not None:
            out.line()
            out.line((name, "bold"), f"  {report.build} on {_hardware(report)}")
            _table(out, [cell for cell in judgement.cells if cell.backend == name])
    failures: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in judgement.findings:
        if finding.test and finding.blocking:
            failures[finding.kind, finding.cell or f"{finding.session} {finding.test}"].append(finding)
    for first, *others in list(failures.values())[:MAX_FAILURES]:
        out.line()
        show_failure(out, first)
        if others and first.cell:
            out.line(f"  {len(others)} more like it: `opgate explain {first.cell.replace('/', ' ')}` shows them")
    if len(failures) > MAX_FAILURES:
        out.line(f"\n{len(failures) - MAX_FAILURES} more failures are in gate.json")
    out.line()
    _findings(out, judgement.findings)
    for name, report in judgement.backends.items():
        if report.claimed is not None:
            out.line((name, "bold"), ": ", figures(report))
    verdict = (judgement.verdict.upper(), VERDICT_COLOURS[judgement.verdict])
    scope = "a rehearsal on the CPU, which proves no cell" if judgement.rehearsal else judgement.scope
    out.line(verdict, f" ({scope}): {tests(judgement)}")


def tests(judgement: Judgement) -> str:
    excused = judgement.verdict is Verdict.PASS and judgement.totals.failed + judgement.totals.errors > 0
    return counts(judgement.totals) + f"; each failure is waived{' or old' * bool(judgement.baseline)}" * excused


def _hardware(report: BackendReport) -> str:
    kinds = Counter(f"{device.model} ({device.arch})" for device in report.devices)
    return ", ".join(kind if count == 1 else f"{count} x {kind}" for kind, count in kinds.items())


def figures(report: BackendReport) -> str:
    # Rounded down, so that 99.96% never reads as all.
    share = "no coverage" if report.coverage is None else f"{math.floor(report.coverage * 10) / 10}%"
    floor = f", floor {report.floor:g}%" if report.floor else ""
    states = [state for state in State if state not in (State.PROVEN, State.UNSUPPORTED)]
    others = "".join(f", {count} {state}" for state in states if (count := getattr(report, state.value)))
    beside = f"{report.waived} waived, {report.unsupported} unsupported, {report.excluded} excluded"
    declared = " declared claims" if report.declared else ""
    return f"{report.proven} of {report.claimed}{declared} proven ({share}{floor}){others}; {beside}"


def _table(out: Printer, cells: Sequence[CellReport]) -> None:
    """Ops of which nothing is known are counted and not listed. Long tables fold into columns."""
    dtypes = [dtype for dtype in DType if any(cell.dtype is dtype for cell in cells)]
    by_key = {(cell.op, cell.dtype): cell for cell in cells}
    ops = sorted({cell.op for cell in cells if cell.state not in (State.UNTESTED, State.UNSUPPORTED)})
    if ops:
        width = max(map(len, ops)) + 2
        widths = [max(len(dtype), 5) + 1 for dtype in dtypes]

        def row(label: str, marks: Sequence[Part]) -> list[Part]:
            padded = [(text.ljust(size), colour) for (text, colour), size in zip(marks, widths, strict=True)]
            return [("  " + label.ljust(width), ""), *padded]

        fit = shutil.get_terminal_size((120, 24)).columns // (2 + width + sum(widths))
        height = math.ceil(len(ops) / max(min(fit, math.ceil(len(ops) / 25)), 1))
        out.line(*row("", [(dtype, "bold") for dtype in dtypes]) * math.ceil(len(ops) / height))
        for start in range(height):
            rows = (row(op, [_mark(by_key.get((op, dtype))) for dtype in dtypes]) for op in ops[start::height])
            out.line(*(part for each in rows for part in each))
        shown = {cell.state for op in ops for dtype in dtypes if (cell := by_key.get((op, dtype)))}
        legend = [f"{mark} {state}" for state, (mark, _) in MARKS.items() if state in shown]
        out.line(("  " + "   ".join([*legend, *["* waived"] * any(cell.waived for cell in cells)]), "dim"))
    if rest := len({cell.op for cell in cells}) - len(ops):
        out.line((f"  {rest} {'more ' * bool(ops)}ops are untested or unsupported", "dim"))


def _mark(cell: CellReport | None) -> Part:
    if cell is None:
        return "", ""
    text, colour = MARKS[cell.state]
    return (text.lower() + "*", "yellow") if cell.waived else (text, colour)


def show_failure(out: Printer, finding: Finding) -> None:
    out.line(
        (finding.kind.upper(), "red" if finding.blocking else "yellow"),
        f" {finding.cell or finding.session}  {finding.test}",
    )
    for line in [*finding.message.splitlines()[:DETAIL_LINES], *finding.detail.splitlines()[-DETAIL_LINES:]]:
        out.line(f"  | {line}")
    if finding.kernels is not None:
        # A gradient test enters a handful of helpers; those with the aim's name are the ones that matter.
        same_op = [each for each in finding.kernels if each.split("/")[1:2] == finding.cell.split("/")[1:2]]
        out.line(f"  kernel that ran: {', '.join(same_op or finding.kernels[:10]) or 'none'}")
    if finding.waiver:
        out.line(f"  waived: {' '.join(finding.waiver.split())}")
    if finding.reproduce:
        out.line(f"  reproduce: {finding.reproduce}")


def _findings(out: Printer, findings: Sequence[Finding]) -> None:
    waived = Counter(" ".join(finding.waiver.split()) for finding in findings if finding.waiver)
    for reason, count in waived.most_common(MAX_NOTES):
        out.line(("waived", "yellow"), f" ({count}): {reason}")
    if len(waived) > MAX_NOTES:
        out.line(("waived", "yellow"), f": {len(waived) - MAX_NOTES} more waivers were used; report.html shows them")
    notes: Counter[str] = Counter()
    for finding in findings:
        if not finding.blocking and not finding.waiver:
            notes[finding.kind] += 1
            if notes[finding.kind] <= MAX_NOTES:
                label = "already there" if finding.kind == "old_failure" else "note"
                text = finding.message.partition("\n")[0] or " ".join(finding.message.split())[:200]
                out.line((label, "dim"), ": ", f"{finding.test}: " if finding.test else "", text)
    for kind, count in notes.items():
        if count > MAX_NOTES:
            out.line(("note", "dim"), f": {count - MAX_NOTES} more of the kind {kind!r} are in gate.json")
    others = [(finding.verdict, finding) for finding in findings if finding.verdict and not finding.test]
    for verdict, finding in others[:MAX_FAILURES]:
        out.line((verdict, VERDICT_COLOURS[verdict]), f": {finding.message} [{finding.kind}]")
    if len(others) > MAX_FAILURES:
        out.line(f"{len(others) - MAX_FAILURES} more blocking findings are in gate.json")
