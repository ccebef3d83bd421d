"""The end of a run: an op × dtype table for each backend, the failures, and the verdict."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import TextIO

from opgate.gate.verdict import BackendReport, Finding, Judgement, State, Verdict
from opgate.model import FindingKind
from opgate.report.table import show_table
from opgate.report.text import Printer, counts

MAX_FAILURES = 30
MAX_NOTES = 5
"""Advisory findings shown for each kind."""
MAX_KERNELS = 10
MAX_LINE = 500
DETAIL_LINES = 8
VERDICT_COLOURS = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.INCOMPLETE: "yellow"}


def show(judgement: Judgement, stream: TextIO) -> None:
    """Print the gate's whole report, which ends with the verdict."""
    out = Printer(stream)
    backends = {name: report for name, report in judgement.backends.items() if report.claimed is not None}
    for name, report in backends.items():
        out.line()
        out.line((name, "bold"), f"  {report.build} on {_hardware(report)}")
        show_table(out, [cell for cell in judgement.cells if cell.backend == name])
    _show_failed_tests(out, judgement.findings)
    out.line()
    for repeat in judgement.repeats:
        out.line(f"{repeat.failed} of {repeat.runs} {repeat.test}")
    _show_waivers(out, judgement.findings)
    _show_notes(out, judgement.findings)
    _show_other_blocking_findings(out, judgement.findings)
    for name, report in backends.items():
        out.line((name, "bold"), ": ", figures(report))
    _show_verdict(out, judgement)


def tests(judgement: Judgement) -> str:
    """Return the counts of a run's tests in words, and the reason if the run passes in spite of failures."""
    text = counts(judgement.totals)
    has_failures = judgement.totals.failed + judgement.totals.errors > 0
    if judgement.verdict is Verdict.PASS and has_failures:
        text += "; each failure is waived"
        if judgement.baseline:
            text += " or old"
    return text


def figures(report: BackendReport) -> str:
    """Return a backend's coverage, and the number of cells in each state, as one line."""
    text = f"{report.proven} of {report.claimed}"
    if report.declared:
        text += " declared claims"
    text += f" proven ({_coverage(report)})"
    for state in State:
        if state in (State.PROVEN, State.UNSUPPORTED):
            continue
        count = getattr(report, state.value)
        if count:
            text += f", {count} {state}"
    if report.ordinary or report.edge:
        text += f"; faults: {report.ordinary} on ordinary input, {report.edge} only at an edge"
    return f"{text}; {report.waived} waived, {report.unsupported} unsupported, {report.excluded} excluded"


def _coverage(report: BackendReport) -> str:
    text = "no coverage"
    if report.coverage is not None:
        # Rounded down, so that 99.96% never reads as all.
        text = f"{math.floor(report.coverage * 10) / 10}%"
    if report.floor:
        text += f", floor {report.floor:g}%"
    return text


def _hardware(report: BackendReport) -> str:
    models = Counter(f"{device.model} ({device.arch})" for device in report.devices)
    descriptions = []
    for model, count in models.items():
        if count == 1:
            descriptions.append(model)
        else:
            descriptions.append(f"{count} x {model}")
    return ", ".join(descriptions)


def _show_failed_tests(out: Printer, findings: Sequence[Finding]) -> None:
    """Print the first blocking failure of each kind for each cell, or for each test that has no cell."""
    groups: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.test and finding.blocking:
            subject = finding.cell or f"{finding.session or finding.report} {finding.test}"
            groups[finding.kind, subject].append(finding)
    for first, *others in list(groups.values())[:MAX_FAILURES]:
        out.line()
        show_failure(out, first)
        if others and first.cell:
            out.line(f"  {len(others)} more like it: `opgate explain {first.cell.replace('/', ' ')}` shows them")
    if len(groups) > MAX_FAILURES:
        out.line(f"\n{len(groups) - MAX_FAILURES} more failures are in gate.json")


def show_failure(out: Printer, finding: Finding) -> None:
    """Print a failed test: its message, the kernel that ran, its waiver, and the command that reproduces it."""
    colour = "red" if finding.blocking else "yellow"
    out.line((finding.kind.upper(), colour), f" {finding.cell or finding.session or finding.report}  {finding.test}")
    message_start = finding.message.splitlines()[:DETAIL_LINES]
    detail_end = finding.detail.splitlines()[-DETAIL_LINES:]
    for line in message_start + detail_end:
        out.line(f"  | {line}")
    if finding.kernels is not None:
        same_op = [kernel for kernel in finding.kernels if _op_of(kernel) == _op_of(finding.cell)]
        kernels = ", ".join(same_op or finding.kernels[:MAX_KERNELS])
        out.line(f"  kernel that ran: {kernels or 'none'}")
        others = [kernel for kernel in finding.kernels if kernel not in same_op]
        if same_op and others:  # a broken `cos` shows in the gradient of `sin`
            more = f", and {len(others) - MAX_KERNELS} more" if len(others) > MAX_KERNELS else ""
            out.line(f"  other kernels that ran: {', '.join(others[:MAX_KERNELS])}{more}")
    if finding.failure:
        out.line(f"  fails: {str(finding.failure)[:MAX_LINE]}")
    if finding.card:
        out.line(f"  card: {finding.card}")
    if finding.waiver:
        out.line(f"  waived: {_one_line(finding.waiver)}")
    for label, text in (("owner", finding.owner), ("issue", finding.issue)):
        if text:
            out.line(f"  {label}: {_one_line(text)}")
    if finding.reproduce:
        out.line(f"  reproduce: {finding.reproduce}")


def _op_of(cell: str) -> str | None:
    """Return the op in `backend/op/dtype`, or None if the text has no such part."""
    parts = cell.split("/")
    if len(parts) < 2:
        return None
    return parts[1]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _show_waivers(out: Printer, findings: Sequence[Finding]) -> None:
    uses = Counter(_one_line(finding.waiver) for finding in findings if finding.waiver)
    for reason, count in uses.most_common(MAX_NOTES):
        out.line(("waived", "yellow"), f" ({count}): {reason}")
    if len(uses) > MAX_NOTES:
        out.line(("waived", "yellow"), f": {len(uses) - MAX_NOTES} more waivers were used; report.html shows them")


def _show_notes(out: Printer, findings: Sequence[Finding]) -> None:
    seen: Counter[str] = Counter()
    for finding in findings:
        if finding.blocking or finding.waiver:
            continue
        seen[finding.kind] += 1
        if seen[finding.kind] <= MAX_NOTES:
            _show_note(out, finding)
    for kind, count in seen.items():
        if count > MAX_NOTES:
            out.line(("note", "dim"), f": {count - MAX_NOTES} more of the kind '{kind}' are in gate.json")


def _show_note(out: Printer, finding: Finding) -> None:
    label = "already there" if finding.kind is FindingKind.OLD_FAILURE else "note"
    subject = f"{finding.test}: " if finding.test else ""
    first_line = finding.message.partition("\n")[0]
    label += f" since {finding.since.time[:10]}" if finding.since else ""
    out.line((label, "dim"), ": ", subject, first_line or _one_line(finding.message)[:200])


def _show_other_blocking_findings(out: Printer, findings: Sequence[Finding]) -> None:
    """Print the findings that decide the verdict and belong to no test."""
    count = 0
    for finding in findings:
        if not finding.verdict or finding.test:
            continue
        count += 1
        if count <= MAX_FAILURES:
            out.line((finding.verdict, VERDICT_COLOURS[finding.verdict]), f": {finding.message} [{finding.kind}]")
    if count > MAX_FAILURES:
        out.line(f"{count - MAX_FAILURES} more blocking findings are in gate.json")


def _show_verdict(out: Printer, judgement: Judgement) -> None:
    scope = "a rehearsal on the CPU, which proves no cell" if judgement.rehearsal else judgement.scope
    colour = VERDICT_COLOURS[judgement.verdict]
    out.line((judgement.verdict.upper(), colour), f" ({scope}): {tests(judgement)}")
