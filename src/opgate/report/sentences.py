"""The sentences that the terminal, the summary and the page share."""

from collections import Counter
from collections.abc import Sequence

from opgate.gate.verdict import BackendReport, Finding, Judgement, State, Verdict
from opgate.model import DType, FindingKind
from opgate.model.input_classes import UNNAMED
from opgate.model.shortening import shortened
from opgate.report.faults import faults_of, is_failure
from opgate.report.text import counts, percent, plural

MAX_CLAUSE = 200
SHOWN_REFUSALS = 3
SHOWN_HELD_UP = 12
SHOWN_CLASSES = 3


def why(judgement: Judgement) -> str:
    """Return one sentence on why the verdict is what it is."""
    if judgement.verdict is Verdict.PASS:
        return _why_it_passes(judgement)
    deciding = [finding for finding in judgement.findings if finding.verdict is judgement.verdict]
    failures = list(filter(is_failure, deciding))
    others = [finding for finding in deciding if not is_failure(finding)]
    if failures:
        faulty_cells = {finding.cell for finding in failures}  # that these have lost their proofs is no other reason
        others = [
            other for other in others if not (other.kind is FindingKind.LOST_PROOF and other.cell in faulty_cells)
        ]
        are_new = all(finding.kind is FindingKind.NEW_FAILURE for finding in failures)
        faults = plural(len(faults_of(failures)), "new fault" if are_new else "fault")
        waivers = "neither a waiver nor the baseline" if judgement.baseline else "no waiver"
        text = f"The tests show {faults} that {waivers} covers"
        if others:
            first, *others = others
            text += f", and {_first_clause(first)}"
    else:
        lead = "A rule is broken" if judgement.verdict is Verdict.FAIL else "Something is missing"
        first, *others = others
        text = f"{lead}: {_first_clause(first)}"
    if others:
        text += f", besides {plural(len(others), 'other reason')}"
    return f"{text}."


def _first_clause(finding: Finding) -> str:
    """Return what a finding says, without its advice."""
    return shortened(finding.message.partition("\n")[0].partition("; ")[0], MAX_CLAUSE)


def _why_it_passes(judgement: Judgement) -> str:
    totals = judgement.totals
    if not totals.executed:
        return "Nothing had to run."
    known_failures = list(filter(is_failure, judgement.findings))
    text = f"Nothing blocks: {plural(totals.passed, 'test')} passed, and none failed"
    if known_failures:
        waivers = " or ".join(sorted({"a waiver" if finding.waiver else "the baseline" for finding in known_failures}))
        known = plural(len(faults_of(known_failures)), "known fault")
        text = f"Nothing blocks: the tests that went wrong show {known}, and {waivers} covers each"
    if judgement.rehearsal:
        return f"{text}; this was a rehearsal on the CPU, which proves no cell."
    return f"{text}." if judgement.scope == "full" else f"{text}; only a part of the pipeline was judged."


def tests(judgement: Judgement) -> str:
    """Return the counts of a run's tests in words, and the reason if the run passes in spite of failures."""
    text = counts(judgement.totals)
    has_failures = judgement.totals.failed + judgement.totals.errors > 0
    if judgement.verdict is Verdict.PASS and has_failures:
        text += "; each failure is waived"
        if judgement.baseline:
            text += " or old"
    blocking = faults_of(finding for finding in judgement.findings if finding.blocking)
    if blocking:
        text += f"; blocked by {plural(len(blocking), 'fault')}"
    return text


def held_up(cells: Sequence[str], shows_all: bool = False) -> str:
    """Return the first few of the cells that a fault holds up, and the number of the others."""
    shown = cells if shows_all else cells[:SHOWN_HELD_UP]
    return ", ".join(shown) + (f", and {len(cells) - len(shown)} more" if len(cells) > len(shown) else "")


def only_on(input_classes: Sequence[str]) -> str:
    """Return the classes of input to which some failures are confined."""
    names = list(input_classes) or [UNNAMED]
    if len(names) > SHOWN_CLASSES + 1:
        names[SHOWN_CLASSES:] = [f"{len(names) - SHOWN_CLASSES} more classes of input"]
    *others, last = names
    return f"only on {', '.join(others)} and {last}" if others else f"only on {last}"


def workload_answers(judgement: Judgement) -> list[str]:
    """Return a sentence on whether each replayed workload runs, for each backend and dtype."""
    lines = []
    for workload in judgement.workloads:
        for answer in workload.answers:
            dtype = f"in {answer.dtype}" if answer.dtype else "as recorded"
            lines.append(f"does {workload.name} run on {workload.backend} {dtype}? {answer.answer}: {answer.reason}")
    return lines


def figures(report: BackendReport) -> str:
    """Return a backend's coverage, and the number of cells in each state, as one line."""
    text = f"{report.proven} of {report.claimed}"
    if report.own_ops:
        text += " cells of the project's own ops"
    elif report.declared:
        text += " declared claims"
    text += f" proven ({_coverage(report)})"
    for state in State:
        if state in (State.PROVEN, State.UNSUPPORTED):
            continue
        count = getattr(report, state.value)
        if count:
            text += f", {count} {state}"
    if report.ordinary or report.edge:
        text += f"; faulty cells: {report.ordinary} on ordinary input"
    if report.edge:
        text += f", {report.edge} {only_on(list(report.input_classes))}"
    text += f"; {report.waived} waived, {report.unsupported} unsupported, {report.excluded} excluded"
    if report.unprobed:
        text += f", {plural(len(report.unprobed), 'op')} not probed"
    if report.left_out:
        text += f", {plural(report.left_out, 'case')} left out by `modes` or `gradients`"
    return f"{text}, {_refused(report)}" if report.refused else text


def _refused(report: BackendReport) -> str:
    """Return how many cells the kernels refuse, and the first few. The widest dtypes come first."""
    cells = [f"{op}/{dtype}" for dtype in DType for op, dtypes in report.refused.items() if dtype in dtypes]
    names = ", ".join(cells[:SHOWN_REFUSALS]) + (", ..." if len(cells) > SHOWN_REFUSALS else "")
    return f"{len(cells)} refused ({names})"


def _coverage(report: BackendReport) -> str:
    text = "no coverage" if report.coverage is None else percent(report.coverage)
    if report.coverage is not None and (report.excluded or report.unprobed):
        text += " of the selected cells"
    if report.floor:
        text += f", floor {report.floor:g}%"
    return text


def platform(report: BackendReport) -> str:
    """Return the build and the devices that a backend ran on."""
    descriptions = []
    for model, count in Counter(f"{device.model} ({device.arch})" for device in report.devices).items():
        descriptions.append(model if count == 1 else f"{count} x {model}")
    return f"{report.build} on {', '.join(descriptions)}"


def why_no_figures(name: str, judgement: Judgement) -> str:
    """Return why a backend has no coverage."""
    for finding in judgement.findings:
        if finding.kind in (FindingKind.ABSENT, FindingKind.UNUSABLE) and finding.message.startswith(f"{name} is "):
            return finding.message.removeprefix(f"{name} is ")
    if judgement.rehearsal:
        return "rehearsed on the CPU, which proves no cell"
    return "its claims are not known" if judgement.backends[name].build else "it has no results"
