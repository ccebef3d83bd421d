"""The end of a run: what blocks, then what is known, then each backend's figures and the verdict."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import partial
from typing import TextIO

from opgate.gate.verdict import Finding, Judgement, NextStep, Severity, SpeedReport, State, Verdict
from opgate.model import FindingKind
from opgate.model.shortening import shortened
from opgate.report import sentences
from opgate.report.faults import Fault, faults_of, is_failure
from opgate.report.table import show_table
from opgate.report.text import Printer, plural, short_time

FAULTS_IN_FULL = 10
MAX_BLOCKING = 30
MAX_KNOWN = 5
MAX_NOTES = 6
MAX_ROWS = 25
"""A selection with no more ops, or timed kernels, than this is narrow, and is listed whole."""
MAX_KERNELS = 10
MAX_LINE = 500
SHORT_LINE = 200
DETAIL_LINES = 8
_OWN_FRAME = re.compile(r'  File ".*/opgate(/worker|_\w+)/.*", line \d+ in ')
VERDICT_COLOURS = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.INCOMPLETE: "yellow"}


def show(judgement: Judgement, stream: TextIO, verbose: bool = False) -> None:
    """Print the gate's report, which ends with the verdict. With `verbose`, no list is cut."""
    out = Printer(stream)
    faults = faults_of(judgement.findings)
    show_other_blocking_findings(out, [each for each in judgement.findings if not each.may_be_consequence], verbose)
    _show_blocking_faults(out, [fault for fault in faults if fault.blocking], verbose)
    show_other_blocking_findings(out, [each for each in judgement.findings if each.may_be_consequence], verbose)
    known = [fault for fault in faults if not fault.blocking]
    if judgement.totals.tests == 1 and known:  # someone is reproducing this very failure
        out.line()
        show_failure(out, known[0].findings[0])
    _show_tables(out, judgement, verbose)
    out.line()
    _show_repeats(out, judgement, verbose)
    _show_speed(out, judgement.speed, verbose)
    _show_known_faults(out, known, verbose)
    show_notes(out, judgement.findings, judgement.backends, verbose)
    for answer in sentences.workload_answers(judgement):
        out.line(answer)
    for name, report in judgement.backends.items():
        if report.claimed is None:
            out.line((name, "bold"), ": ", sentences.why_no_figures(name, judgement))
        else:
            out.line((name, "bold"), ": ", sentences.figures(report))
    scope = "a rehearsal on the CPU, which proves no cell" if judgement.rehearsal else judgement.scope
    out.line(
        (judgement.verdict.upper(), VERDICT_COLOURS[judgement.verdict]), f" ({scope}): {sentences.tests(judgement)}"
    )


def show_other_blocking_findings(out: Printer, findings: Sequence[Finding], verbose: bool) -> None:
    """Print the findings that decide the verdict and belong to no test."""
    blocking = [finding for finding in findings if finding.verdict and not finding.test]
    blocking.sort(key=lambda finding: (finding.kind is FindingKind.COVERAGE, finding.verdict is not Verdict.FAIL))
    shown = blocking if verbose else blocking[:MAX_BLOCKING]
    if shown:
        out.line()
    for finding, steps in zip(shown, _steps_said_once(shown), strict=True):
        assert finding.verdict
        out.line((finding.verdict, VERDICT_COLOURS[finding.verdict]), f": {finding.message} [{finding.kind}]")
        _show_steps(out, steps)
    _show_rest(out, len(blocking) - len(shown), "blocking finding")


def _show_blocking_faults(out: Printer, faults: Sequence[Fault], verbose: bool) -> None:
    """Print the worst faults with one test each, and a line for each of the next."""
    in_full = faults if verbose else faults[:FAULTS_IN_FULL]
    steps_of_faults = _steps_said_once([fault.findings[0] for fault in in_full])
    for fault, steps in zip(in_full, steps_of_faults, strict=True):
        first, *others = fault.findings
        out.line()
        show_failure(out, first)
        if fault.holds_up:
            out.line(f"  it holds up: {sentences.held_up(fault.holds_up, verbose)}")
        if others and first.cell:
            dtypes = ", ".join(cell.rpartition("/")[2] for cell in fault.cells)
            out.line(f"  {len(others)} more like it, in {dtypes}")
        elif others:
            names = ", ".join(other.test.rpartition("::")[2] for other in others)
            out.line(f"  {len(others)} more like it: {_short(names)}")
        _show_steps(out, steps)
    in_short = faults[len(in_full) : MAX_BLOCKING]
    if in_short:
        out.line()
    for fault in in_short:
        out.line((fault.findings[0].kind.upper(), "red"), f" {_described(fault)}")
    _show_rest(out, len(faults) - len(in_full) - len(in_short), "blocking fault")


def _steps_said_once(findings: Sequence[Finding]) -> list[list[NextStep]]:
    """Return the steps to print after each finding. A step that several findings share follows the last of them."""
    step_lists = [list(map(partial(_without_reproduce, finding), finding.next_steps)) for finding in findings]
    last = {step: position for position, steps in enumerate(step_lists) for step in steps}
    return [[step for step in steps if last[step] == position] for position, steps in enumerate(step_lists)]


def _without_reproduce(finding: Finding, step: NextStep) -> NextStep:
    """Return a step that does not repeat the command of the `reproduce:` line."""
    if step.command == finding.reproduce:
        return NextStep(step.advice, "see `reproduce`")
    return step


def _show_steps(out: Printer, steps: Sequence[NextStep]) -> None:
    for step in steps:
        out.line(f"  next: {step.advice}: {step.command}")


def _show_tables(out: Printer, judgement: Judgement, verbose: bool) -> None:
    for name, report in judgement.backends.items():
        cells = [cell for cell in judgement.cells if cell.backend == name]
        ops = {cell.op for cell in cells if cell.state not in (State.UNTESTED, State.UNSUPPORTED)}
        if ops and (verbose or len(ops) <= MAX_ROWS):
            out.line()
            out.line((name, "bold"), f"  {sentences.platform(report)}")
            show_table(out, cells, ops)


def _show_repeats(out: Printer, judgement: Judgement, verbose: bool) -> None:
    repeats = judgement.repeats
    shown = repeats if verbose or len(repeats) <= MAX_ROWS else [each for each in repeats[:MAX_ROWS] if each.failed]
    for each in shown:
        rate = f"{each.rate:4.0%} failed ({each.failed} of {each.runs})"
        out.line((rate, "red" if each.failed else "green"), f"  {each.session}  {each.test}")
    _show_rest(out, len(repeats) - len(shown), "failure rate")


def _show_speed(out: Printer, speeds: Sequence[SpeedReport], verbose: bool) -> None:
    shown = speeds if verbose or len(speeds) <= MAX_ROWS else speeds[:MAX_KNOWN]
    colours = {"slower": "red", "noisy": "yellow"}
    for each in shown:
        variant = each.test.rpartition("]")[2]
        ratio = f"{each.ratio:.2f} times the other build's time ({each.low:.2f} to {each.high:.2f})"
        out.line((f"{each.status:<6}", colours.get(each.status, "green")), f" {ratio}  {each.cell}{variant}")
    _show_rest(out, len(speeds) - len(shown), "timed kernel")


def _show_known_faults(out: Printer, faults: Sequence[Fault], verbose: bool) -> None:
    shown = faults if verbose else faults[:MAX_KNOWN]
    for fault in shown:
        label = "waived" if fault.findings[0].waiver else "already there"
        since = f" since {fault.since.time[:10]}" if fault.since else ""
        out.line((label + since, "yellow"), f": {_described(fault)}")
    _show_rest(out, len(faults) - len(shown), "known fault")


def _described(fault: Fault) -> str:
    facts = [plural(len(fault.findings), "test")]
    if fault.cells and fault.findings[0].waiver:
        facts.append(fault.cells[0] + (f" and {len(fault.cells) - 1} more" if len(fault.cells) > 1 else ""))
    if fault.holds_up:
        facts.append(f"holds up {plural(len(fault.holds_up), 'cell')}")
    if fault.severity is Severity.EDGE:
        facts.append(sentences.only_on(fault.input_classes))
    return f"{_short(fault.title)} ({'; '.join(facts)})"


def show_notes(out: Printer, all_findings: Sequence[Finding], backends: Collection[str], verbose: bool) -> None:
    """Print the findings that neither block nor are failures: all of a few, or else the first of each kind."""
    by_kind: dict[FindingKind, list[Finding]] = defaultdict(list)
    for finding in all_findings:
        is_on_backends_line = finding.kind is FindingKind.ABSENT and finding.message.split()[0] in backends
        if not finding.blocking and not is_failure(finding) and not is_on_backends_line:
            by_kind[finding.kind].append(finding)
    shows_all = verbose or sum(map(len, by_kind.values())) <= MAX_NOTES
    kinds = sorted(by_kind, key=lambda kind: len(by_kind[kind]))
    for kind in kinds if shows_all else kinds[:MAX_NOTES]:
        findings = by_kind[kind]
        for finding in findings if shows_all else findings[:1]:
            text = f"{finding.test}: {finding.message}" if finding.test else finding.message
            text = text.strip().partition("\n")[0] + (f"; waived: {finding.waiver}" if finding.waiver else "")
            more = f" [and {len(findings) - 1} more: {kind}]" if len(findings) > 1 and not shows_all else ""
            out.line(("note", "dim"), ": ", _short(text, MAX_LINE), more)
    if not shows_all and kinds[MAX_NOTES:]:
        out.line(("notes", "dim"), ": also ", ", ".join(f"{len(by_kind[kind])} {kind}" for kind in kinds[MAX_NOTES:]))


def _show_rest(out: Printer, count: int, noun: str) -> None:
    if count > 0:
        out.line((f"  and {plural(count, f'more {noun}')}: see report.html, or add -v", "dim"))


def _short(text: str, width: int = SHORT_LINE) -> str:
    return shortened(text, width)


def show_failure(out: Printer, finding: Finding) -> None:
    """Print a failed test: its message, the kernel that ran, its waiver, and the command that reproduces it."""
    colour = "red" if finding.blocking else "yellow"
    out.line((finding.kind.upper(), colour), f" {finding.cell or finding.session or finding.report}  {finding.test}")
    show_message(out, finding)
    if finding.suspects:
        rest = len(finding.kernels or ()) - len(finding.suspects)
        out.line(f"  kernel that ran: {', '.join(finding.suspects)}", f", and {rest} more" if rest else "")
    elif finding.kernels is not None:
        same_op = [kernel for kernel in finding.kernels if _op_of(kernel) == _op_of(finding.cell)]
        kernels = ", ".join(same_op or finding.kernels[:MAX_KERNELS])
        out.line(f"  kernel that ran: {kernels or 'none'}")
        others = [kernel for kernel in finding.kernels if kernel not in same_op]
        if same_op and others:  # a broken `cos` shows in the gradient of `sin`
            more = f", and {len(others) - MAX_KERNELS} more" if len(others) > MAX_KERNELS else ""
            out.line(f"  other kernels that ran: {', '.join(others[:MAX_KERNELS])}{more}")
    if finding.failure:
        out.line(f"  fails: {str(finding.failure)[:MAX_LINE]}")
    if finding.since:
        out.line(f"  since: {short_time(finding.since.time)} {finding.since.commit[:10]}")
    if finding.last_good:
        out.line(f"  last passed: {short_time(finding.last_good.time)} {finding.last_good.commit[:10]}")
    if finding.card:
        out.line(f"  card: {finding.card}")
    if finding.waiver:
        out.line(f"  waived: {_short(finding.waiver, MAX_LINE)}")
    for label, text in (("owner", finding.owner), ("issue", finding.issue)):
        if text:
            out.line(f"  {label}: {_short(text, MAX_LINE)}")
    if finding.reproduce:
        out.line(f"  reproduce: {finding.reproduce}")


def show_message(out: Printer, finding: Finding) -> None:
    """Print the start of a failed test's message, and the end of its detail."""
    message_start = finding.message.splitlines()[:DETAIL_LINES]
    detail_end = [line for line in finding.detail.splitlines()[-DETAIL_LINES:] if not _OWN_FRAME.match(line)]
    for line in message_start + detail_end:
        out.line(f"  | {line}")


def _op_of(cell: str) -> str | None:
    """Return the op in `backend/op/dtype`, or None if the text has no such part."""
    parts = cell.split("/")
    if len(parts) < 2:
        return None
    return parts[1]
