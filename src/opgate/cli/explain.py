"""`opgate explain`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from opgate.cli.common import named_cell, pipeline_to_judge
from opgate.cli.scripts import scripts
from opgate.driver.gate import program
from opgate.gate.commands import Invocation
from opgate.gate.inputs import Inputs, gather
from opgate.gate.judge import judge
from opgate.gate.verdict import CellReport, Finding, Judgement, Severity, State
from opgate.model import Cell, FindingKind, UsageError, matches, unknown
from opgate.model.arguments import unvaried
from opgate.model.custom_ops import unknown_op
from opgate.model.failure import FELL_BACK
from opgate.model.proof import CORRUPTIONS, Corruption
from opgate.report.faults import held_up_by
from opgate.report.sentences import only_on
from opgate.report.terminal import show_failure
from opgate.report.text import Printer, print_json
from opgate.results import files

MEANINGS = {
    State.UNSUPPORTED: "the device lacks this dtype",
    State.FAILED: "this kernel made a test fail",
    State.NOT_RUN: "a planned test has no result",
    State.FALLBACK: "a test passed, and another kernel or the host did this kernel's work",
    State.HELD_UP: "its tests meet the fault of another kernel, so it is neither proven nor known to be wrong",
    State.PROVEN: "passing tests entered this kernel, and they fail when opgate corrupts any of its outputs",
    State.REACHED: "a passing test entered this kernel, but the tests may also pass with a wrong output",
    State.UNTESTED: "no passing test entered this kernel; add a catalog entry or a test for it",
}
ONLY_FAILING = "only failing tests entered this kernel; the fault is in this kernel, or elsewhere in those tests"


@dataclass(frozen=True)
class _LastGate:
    scope: str


def main(arguments: Namespace) -> int:
    """Say why a cell has its state, and how to reproduce that."""
    wanted = named_cell(arguments)
    folder = arguments.out or files.DEFAULT_OUT
    if not arguments.pipeline and (folder / files.CHECK).exists():
        arguments.pipeline = folder / files.CHECK
    pipeline = pipeline_to_judge(arguments)
    if wanted.backend not in pipeline.config.backends:
        raise UsageError(unknown("backend", wanted.backend, pipeline.config.backends))
    inputs = gather([folder])
    judgement = judge(pipeline, inputs, full=_was_full(folder), invocation=Invocation(program(), folder))
    charged = [finding for finding in judgement.findings if finding.cell == str(wanted) and finding.failure]
    if charged and all(cell.cell != wanted for cell in judgement.cells):
        cell = _uncounted(wanted, charged)
    else:
        cell = _find(judgement, wanted)
    wanted = cell.cell
    findings = [finding for finding in judgement.findings if _is_about(finding, cell)]
    if arguments.script:
        text = scripts(pipeline, inputs, wanted, arguments.test, arguments.python)
        sys.stdout.buffer.write(text.encode())  # Python reads a script as UTF-8, whatever the locale
        return 0
    if arguments.test:
        findings = [finding for finding in findings if matches(finding.test, arguments.test)]
        if not findings:
            raise UsageError(f"no finding about {wanted} matches {' or '.join(arguments.test)}; drop --test to see all")
    fixed_arguments = unvaried(_arguments(inputs, wanted))
    if arguments.json:
        print_json({"cell": cell, "meaning": _meaning(cell), "findings": findings, "unvaried": fixed_arguments})
        return 0
    out = Printer(sys.stdout)
    _show(out, cell, findings)
    _show_awaited(out, cell, judgement)
    if fixed_arguments:
        out.line(f"  no case varied these arguments: {', '.join(fixed_arguments)}")
    if cell.state is State.PROVEN:
        out.line(f"  {_reach_of_proof(judgement.backends[cell.backend].corruptions)}")
    if cell.state is State.UNTESTED and judgement.backends[cell.backend].left_out:
        out.line("  the backend's `modes` or `gradients` leave out some cases, which may be those of this kernel")
    if cell.state is State.FAILED:
        out.line("\nWith --script, this prints a stand-alone script for each distinct fault of a catalog case.")
    return 0


def _was_full(folder: Path) -> bool:
    """Return whether the folder's last gate was a full one. Only such a gate counts what is missing as not run."""
    try:
        return files.read_json(folder / files.GATE, _LastGate).scope == "full"
    except (UsageError, OSError):
        return False


def _show_awaited(out: Printer, cell: CellReport, judgement: Judgement) -> None:
    for session in cell.awaits:
        out.line(f"  results of {session} are missing, and they may prove this kernel")
    for finding in judgement.findings:
        if finding.session in cell.awaits and finding.kind in (FindingKind.MISSING_SHARD, FindingKind.MISSING_SESSION):
            for step in finding.next_steps:
                out.line(f"  next: {step.advice}: {step.command}")


def _arguments(inputs: Inputs, cell: Cell) -> Iterator[str]:
    for folder in inputs.sessions:
        if folder.manifest.spec.backend == cell.backend and folder.manifest.spec.dtype in (None, cell.dtype):
            for result in folder.results():
                if result.aim == cell:
                    yield from result.evidence.arguments


def _is_about_whole_op(finding: Finding) -> bool:
    """Return whether a finding is a note, such as that of an unchecked gradient, that holds for each dtype."""
    return finding.kind is FindingKind.SKIPPED_CHECK and bool(finding.cell) and not finding.test


def _is_about(finding: Finding, cell: CellReport) -> bool:
    name = str(cell.cell)
    if name in (finding.cell, *finding.holds_up, *finding.holds_up_gradients):
        return True
    if _is_about_whole_op(finding):
        return Cell.parse(finding.cell).op == cell.cell.op
    return finding.test in cell.failing and name in (finding.kernels or ())


def _uncounted(cell: Cell, findings: list[Finding]) -> CellReport:
    """Return the report of a kernel that the run does not count, and that is at fault in the tests of others."""
    has_failed = any(finding.failure != FELL_BACK for finding in findings)
    state = State.FAILED if has_failed else State.FALLBACK
    return CellReport(*cell, state, all(finding.waiver for finding in findings), tests=[], reproduce="")


def _meaning(cell: CellReport) -> str:
    if cell.state is State.UNTESTED and cell.failing:
        return ONLY_FAILING
    if cell.state is State.UNTESTED and cell.awaits:
        return "no passing test has entered this kernel so far"
    return MEANINGS[cell.state]


def _reach_of_proof(known: tuple[Corruption, ...] | None) -> str:
    if known in (None, (Corruption.ZEROS,)):
        return "the only corruption that was tried is zeros"
    if known and known != CORRUPTIONS:
        return f"the only corruptions that were tried are {', '.join(known)}"
    return (
        "tests notice an error of 4% (10% in 16 bits, 25% in fp8) and a wrong first, middle or last element; "
        "a smaller error was not tried, and the tests' own references are taken on trust"
    )


def _show(out: Printer, cell: CellReport, findings: list[Finding]) -> None:
    state = f"{cell.state} (waived)" if cell.waived else cell.state
    if cell.failing and cell.state is State.UNTESTED:
        state = "not proven"
    out.line((str(cell.cell), "bold"), f" is {state}: {_meaning(cell)}")
    if cell.failing and cell.state is not State.UNTESTED:
        out.line((f"  failing tests entered it, so it may be wrong: {', '.join(cell.failing)}", "yellow"))
    if cell.severity:
        where = "on ordinary input" if cell.severity is Severity.ORDINARY else only_on(cell.input_classes)
        out.line(f"  {cell.cases.failed} of {cell.cases.failed + cell.cases.passed} cases failed; it fails {where}")
    if cell.checks.passed:
        out.line(f"  checks passed: {', '.join(cell.checks.passed)}")
    if cell.checks.unchecked:
        out.line(f"  checks that could not be made: {', '.join(cell.checks.unchecked)}")
    if cell.accuracy is not None:
        out.line(f"  accuracy: its RMS error is {cell.accuracy:.2f} times that of a rightly rounded result")
    if cell.called:
        out.line(f"  it called these ops of the framework: {', '.join(cell.called)}")
    if cell.delegated:
        out.line(f"  those ops did all the work in {cell.delegated} of {cell.cases.failed + cell.cases.passed} cases")
    for line in _shortfalls(cell):
        out.line(f"  {line}")
    findings = [finding for finding in findings if finding.kind is not FindingKind.SURVIVES_CORRUPTION]
    for finding in findings:
        out.line()
        show_failure(out, finding)
        if held_up := held_up_by([finding]):
            out.line(f"  it holds up: {', '.join(held_up)}")
    if all(map(_is_about_whole_op, findings)) and cell.tests:
        for test in cell.tests:
            out.line(f"  {test}")
        out.line(f"  reproduce: {cell.reproduce}")


def _shortfalls(cell: CellReport) -> Iterator[str]:
    """Yield what stands between a cell and the proof of all its forms."""
    if cell.held_by:
        tests = "it is" if cell.state is State.HELD_UP else "some of its tests are"
        yield f"{tests} held up by {', '.join(cell.held_by)}"
    if cell.survives:
        yield cell.unnoticed
    if cell.tighten:
        yield f"the test to tighten: {cell.tighten}"
    elif cell.weak_case:
        yield f"{cell.weak_case} passes with such an output"
        yield cell.how_to_prove
    elif cell.survives and not cell.awaits:
        yield "these changed no value, or the test raised an error that is no failed assertion, as `gradcheck` does"
        yield "add a test or a sample that compares outputs, which are not all zeros, with a reference"
    if cell.unentered:
        yield f"it needs a test of each kernel of its own that nothing entered: {', '.join(cell.unentered)}"
    if cell.flaky:
        yield f"it would be proven, but these tests also failed in this run: {', '.join(cell.flaky)}"
    if cell.relies_on:
        yield f"its replays are compared with {', '.join(cell.relies_on)}, which no other test proves"
    if cell.composite and cell.state is not State.PROVEN:
        yield "it is composite: the kernels that it calls earn the proof"
    for state, words in (
        (State.PROVEN, "proven in"),
        (State.REACHED, "tests entered"),
        (State.UNTESTED, "no passing test entered" if cell.failing else "nothing entered"),
    ):
        names = [name for name in cell.implementations if cell.implementations[name] is state]
        if names:
            yield f"{words}: {', '.join(names)}"
    if cell.unregistered:
        yield f"forms that the device never registered: {', '.join(cell.unregistered)}"


def _find(judgement: Judgement, wanted: Cell) -> CellReport:
    op = wanted.op.lower().removeprefix("aten::")
    for cell in judgement.cells:
        if (cell.backend, cell.op.lower(), cell.dtype) == (wanted.backend, op, wanted.dtype):
            return cell
    report = judgement.backends.get(wanted.backend)
    claims = {name.lower(): dtypes for name, dtypes in report.claims.items()} if report else {}
    if report and wanted.dtype in report.refused.get(op, ()):
        others = f"only in {', '.join(claims[op])}" if op in claims else "in no dtype"
        raise UsageError(f"{wanted.backend} refuses {op} in {wanted.dtype}, and claims it {others}")
    ops = {*claims, *(name.lower() for name in report.unprobed)} if report else set()
    if ops and op not in ops:
        problem = unknown("op", wanted.op, sorted(ops))
        if report and report.build and not report.declared:
            problem = unknown_op(wanted.op, ops, report.build.framework)
        raise UsageError(f"{wanted.backend} claims no such op: {problem}")
    if op in claims and wanted.dtype not in claims[op]:
        raise UsageError(f"{wanted.backend} does not claim {op} in {wanted.dtype}, only in {', '.join(claims[op])}")
    raise UsageError(f"there are no current results for it; run `opgate run {wanted.backend}_{wanted.dtype}`")
