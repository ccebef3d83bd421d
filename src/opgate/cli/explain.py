"""`opgate explain`."""

import sys
from argparse import Namespace
from collections.abc import Iterator

from opgate.cli.common import pipeline_to_judge
from opgate.driver.gate import program
from opgate.gate.inputs import Inputs, gather
from opgate.gate.judge import judge
from opgate.gate.verdict import CellReport, Finding, Judgement, State
from opgate.model import Cell, DType, FindingKind, UsageError, unknown
from opgate.model.proof import Corruption
from opgate.pipeline.pipeline import Pipeline
from opgate.report.terminal import show_failure
from opgate.report.text import Printer, print_json
from opgate.results.files import DEFAULT_OUT
from opgate.run.script import script_of

MEANINGS = {
    State.UNSUPPORTED: "the device lacks this dtype",
    State.FAILED: "a test aimed at it failed",
    State.NOT_RUN: "a planned test has no result",
    State.FALLBACK: "a test passed without entering it",
    State.PROVEN: "passing tests entered this kernel, and notice each corruption of each of its outputs",
    State.REACHED: "a passing test entered this kernel, and not every wrong output was shown to be noticed",
    State.UNTESTED: "no passing test entered this kernel; add a catalog entry or a test for it",
}


def main(arguments: Namespace) -> int:
    """Say why a cell has its state, and how to reproduce that."""
    wanted = Cell(arguments.backend, arguments.op, DType.parse(arguments.dtype))
    pipeline = pipeline_to_judge(arguments)
    if wanted.backend not in pipeline.config.backends:
        raise UsageError(unknown("backend", wanted.backend, pipeline.config.backends))
    inputs = gather([arguments.out or DEFAULT_OUT])
    judgement = judge(pipeline, inputs, full=False, program=program())
    cell = _find(judgement, wanted)
    wanted = cell.cell
    findings = [finding for finding in judgement.findings if finding.cell == str(wanted)]
    failures = [finding for finding in findings if finding.kind is FindingKind.FAILURE]
    if arguments.script:
        if not failures:
            raise UsageError(f"{wanted} is {cell.state}, and only a failed case has a script; drop --script")
        print(_script(pipeline, inputs, failures[0]))
        return 0
    if arguments.json:
        print_json({"cell": cell, "meaning": MEANINGS[cell.state], "findings": findings})
        return 0
    out = Printer(sys.stdout)
    _show(out, cell, findings)
    if cell.state is State.PROVEN and judgement.backends[cell.backend].corruptions in (None, (Corruption.ZEROS,)):
        out.line("  the only corruption that was tried is zeros")
    if failures:
        try:
            script = _script(pipeline, inputs, failures[0])
            out.line(f"\nThis reproduces the first without opgate (--script prints it alone):\n\n{script}")
        except UsageError as error:
            out.line(f"\nThere is no stand-alone script: {error}")
    return 0


def _show(out: Printer, cell: CellReport, findings: list[Finding]) -> None:
    state = f"{cell.state} (waived)" if cell.waived else cell.state
    out.line((str(cell.cell), "bold"), f" is {state}: {MEANINGS[cell.state]}")
    for line in _shortfalls(cell):
        out.line(f"  {line}")
    findings = [finding for finding in findings if finding.kind is not FindingKind.SURVIVES_CORRUPTION]
    for finding in findings:
        out.line()
        show_failure(out, finding)
    if not findings and cell.tests:
        for test in cell.tests:
            out.line(f"  {test}")
        out.line(f"  reproduce: {cell.reproduce}")


def _shortfalls(cell: CellReport) -> Iterator[str]:
    """Yield what stands between a cell and the proof of all its forms."""
    if cell.survives:
        yield cell.unnoticed
    if cell.tighten:
        yield f"the test to tighten: {cell.tighten}"
    elif cell.survives:
        yield "these changed no value, or made the test raise; a test needs outputs that are not all zeros"
    if cell.composite and cell.state is not State.PROVEN:
        yield "it is composite: the kernels that it calls earn the proof"
    for state, words in (
        (State.PROVEN, "proven in"),
        (State.REACHED, "tests entered"),
        (State.UNTESTED, "nothing entered"),
    ):
        names = [name for name in cell.implementations if cell.implementations[name] is state]
        if names:
            yield f"{words}: {', '.join(names)}"
    if cell.unregistered:
        yield f"forms that the device never registered: {', '.join(cell.unregistered)}"


def _script(pipeline: Pipeline, inputs: Inputs, failure: Finding) -> str:
    for folder in inputs.sessions:
        if folder.manifest.spec.session != failure.session:
            continue
        manifest = folder.whole_manifest()
        for job in manifest.jobs:
            if failure.test in job.tests:
                return script_of(pipeline, manifest, job, failure.test)
    raise UsageError(f"no job of {failure.session} holds {failure.test}; run the session again")


def _find(judgement: Judgement, wanted: Cell) -> CellReport:
    cells = [cell for cell in judgement.cells if cell.backend == wanted.backend]
    for cell in cells:
        if (cell.op.lower(), cell.dtype) == (wanted.op.lower().removeprefix("aten::"), wanted.dtype):
            return cell
    ops = sorted({cell.op for cell in cells if cell.dtype is wanted.dtype})
    if not ops:
        raise UsageError(f"there are no current results for it; run `opgate run {wanted.backend}_{wanted.dtype}`")
    raise UsageError(f"{wanted} is not claimed, or was not in the last run: {unknown('op', wanted.op, ops)}")
