"""summary.md: short enough for a comment on a pull request, with what the change did first."""

import re
from collections import defaultdict

from opgate.gate.verdict import Finding, Judgement
from opgate.model import FindingKind
from opgate.model.shortening import shortened
from opgate.report.faults import faults_of, is_failure
from opgate.report.sentences import figures, held_up, tests, why, why_no_figures, workload_answers
from opgate.report.text import defuse

SHOWN = 8
SHOWN_STEPS = 4
WIDTH = 220
OF_THE_CHANGE = {
    FindingKind.NEW_FAILURE: "New failures",
    FindingKind.FREQUENT_FAILURE: "Known faults that have become frequent",
    FindingKind.LOST_PROOF: "Lost proofs",
    FindingKind.UNPROVEN_CLAIM: "New claims without proof",
    FindingKind.LOST_ACCURACY: "Lost accuracy",
    FindingKind.LOST_CLAIM: "Lost claims",
    FindingKind.LOOSENED_TOLERANCE: "Loosened tolerances",
    FindingKind.LOST_TEST: "Tests that passed, and are gone or skipped",
    FindingKind.LISTED_NOT_REGISTERED: "Listed, but not registered",
    FindingKind.CHANGED_LINES: "Changed lines",
    FindingKind.SLOWER: "Slower kernels",
    FindingKind.NOT_ENTERED: "Changed kernels that no test enters",
    FindingKind.ONE_BRANCH: "Dtypes that only one build has gained",
    FindingKind.FIXED: "Fixed",
    FindingKind.NEW_PROOF: "New claims, proven",
    FindingKind.EXCLUDED_CLAIM: "New claims that the pipeline excludes",
    FindingKind.REGISTERED_NOT_LISTED: "Registered, but not listed",
    FindingKind.MISSING_GRAD: "Missing gradient dtypes",
    FindingKind.UNREADABLE: "Source that could not be read",
    FindingKind.OLD_FAILURE: "Failures that were already there",
    FindingKind.OTHER_BASELINE: "About the baseline",
    FindingKind.UNAFFECTED: "Nothing affected",
}
"""The kinds of finding that the change itself causes, with their titles, in the order in which they are shown."""


def code(text: str) -> str:
    """Return text as a code span on one line, in which nothing is Markdown or HTML."""
    line = shortened(defuse(" ".join(text.split())), WIDTH)
    return _span(line)


def _span(line: str) -> str:
    if line and "`" not in line:
        return f"`{line}`"
    longest_run = max((len(run) for run in re.findall("`+", line)), default=0)
    fence = "`" * (longest_run + 1)
    return f"{fence} {line} {fence}"


def summary(judgement: Judgement) -> str:
    """Return the Markdown of summary.md."""
    of_the_change: dict[FindingKind, list[Finding]] = defaultdict(list)
    others: dict[FindingKind, list[Finding]] = defaultdict(list)
    for finding in judgement.findings:
        if finding.kind in OF_THE_CHANGE:
            of_the_change[finding.kind].append(finding)
        else:
            others[finding.kind].append(finding)

    scope = "rehearsal" if judgement.rehearsal else judgement.scope
    lines = [f"## opgate: {judgement.verdict.upper()} ({scope})"]
    if of_the_change or judgement.baseline:
        lines += _section("This change", _change_lines(of_the_change))
    blocking_lines = _blocking_lines(others)
    if blocking_lines:
        lines += _section("Blocking", blocking_lines)
    lines += _section("Coverage", _coverage_lines(judgement))
    notes = _notes(others)
    if notes:
        lines.append(f"- Notes: {', '.join(notes)}")
    lines += ["", code(why(judgement)), "", "`report.html` has every cell and finding.", ""]
    return "\n".join(lines)


def _section(title: str, lines: list[str]) -> list[str]:
    return ["", f"### {title}", "", *lines]


def _change_lines(by_kind: dict[FindingKind, list[Finding]]) -> list[str]:
    if not by_kind:
        return ["Nothing differs from the baseline in failures, proofs, claims or the tolerances that opgate can see."]
    lines = []
    for kind, title in OF_THE_CHANGE.items():
        findings = by_kind.get(kind, [])
        unwaived = [finding for finding in findings if not finding.waiver]
        waived = [finding for finding in findings if finding.waiver]
        if unwaived:
            lines += _group_lines(title, unwaived)
        if waived:
            lines += _group_lines(f"{title}, waived", waived)
    return lines


def _blocking_lines(by_kind: dict[FindingKind, list[Finding]]) -> list[str]:
    lines = []
    for kind, findings in by_kind.items():
        blocking = [finding for finding in findings if finding.blocking]
        if blocking:
            lines += _group_lines(code(kind), blocking)
    return lines


def _coverage_lines(judgement: Judgement) -> list[str]:
    lines = []
    for name, report in judgement.backends.items():
        if report.claimed is None:
            lines.append(f"- {code(name)}: {code(why_no_figures(name, judgement))}")
        else:
            lines.append(f"- {code(name)}: {figures(report)}")
    lines += [f"- {code(answer)}" for answer in workload_answers(judgement)]
    lines.append(f"- Tests: {tests(judgement)}")
    return lines


def _notes(by_kind: dict[FindingKind, list[Finding]]) -> list[str]:
    """Return the name and the count of each kind of finding that is only advisory."""
    notes = []
    for kind, findings in by_kind.items():
        blocks = any(finding.blocking for finding in findings)
        count = sum(not finding.waiver for finding in findings)
        if count and not blocks:
            notes.append(f"{code(kind)} {count}")
    return notes


def _group_lines(title: str, findings: list[Finding]) -> list[str]:
    """Return a bullet that counts the findings, with the first few below: one for each fault, blocking ones first."""
    findings = sorted(findings, key=lambda finding: not finding.blocking)
    heading = f"- **{title}: {len(findings)}**"
    if findings[0].blocking:
        heading += " (blocks)"
    lines = [heading]
    entries = []
    for fault in faults_of(findings):
        first, *others = fault.findings
        entry = _describe(first) + (f", and {len(others)} more like it" if others else "")
        if fault.holds_up:
            entry += f"; {code(first.cell)} holds up {len(fault.holds_up)}: {code(held_up(fault.holds_up))}"
        entries.append(entry)
    entries += [_describe(finding) for finding in findings if not is_failure(finding)]
    lines += [f"  - {entry}" for entry in entries[:SHOWN]]
    if len(entries) > SHOWN:
        lines.append(f"  - and {len(entries) - SHOWN} more")
    return lines + _step_lines(findings)


def _step_lines(findings: list[Finding]) -> list[str]:
    """Return the first few steps of a group, and its last step. A command is never cut."""
    firsts = [fault.findings[0] for fault in faults_of(findings)]
    firsts += [finding for finding in findings if not is_failure(finding)]
    steps = [step for finding in firsts for step in finding.next_steps]
    steps = list(dict.fromkeys(reversed(steps)))[::-1]  # a shared step follows those that lead to it
    if len(steps) > SHOWN_STEPS:
        steps[SHOWN_STEPS - 1 : -1] = []
    lines = []
    for step in steps:
        command = defuse(step.command).replace("\n", "\\n")
        lines.append(f"  - Next: {code(step.advice)}: {_span(command)}")
    return lines


def _describe(finding: Finding) -> str:
    text = code(finding.message)
    if finding.test:
        subject = code(f"{finding.session or finding.report} {finding.test}")
        text = f"{subject}: {text}"
    if finding.suspects:
        text += f"; it entered {code(', '.join(finding.suspects))}"
    if finding.card:
        text += f", on {code(finding.card)}"
    if finding.since:
        text += f", since {code(finding.since.time[:10])}"
    if finding.waiver:
        text += f", waived: {code(finding.waiver)}"
    return text
