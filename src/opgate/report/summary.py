"""summary.md: short enough for a comment on a pull request, with what the change did first."""

import re
from collections import defaultdict
from collections.abc import Iterator

from opgate.gate.verdict import Finding, Judgement
from opgate.report.terminal import figures, tests
from opgate.report.text import defuse

SHOWN, WIDTH = 5, 220
OF_THE_CHANGE = {
    "new_failure": "New failures",
    "lost_proof": "Lost proofs",
    "unproven_claim": "New claims without proof",
    "lost_claim": "Lost claims",
    "loosened_tolerance": "Loosened tolerances",
    "listed_not_registered": "Listed, but not registered",
    "changed_lines": "Changed lines",
    "fixed": "Fixed",
    "new_proof": "New claims, proven",
    "excluded_claim": "New claims that the pipeline excludes",
    "registered_not_listed": "Registered, but not listed",
    "missing_grad": "Missing gradient dtypes",
    "unreadable": "Source that could not be read",
    "old_failure": "Failures that were already there",
    "other_baseline": "About the baseline",
    "unaffected": "Nothing affected",
}


def code(text: str) -> str:
    """A code span on one line, in which nothing is Markdown or HTML."""
    line = defuse(" ".join(text.split()))
    line = line if len(line) <= WIDTH else line[:WIDTH] + "..."
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if len(fence) > 1 or not line else f"`{line}`"


def _group(title: str, findings: list[Finding]) -> Iterator[str]:
    findings.sort(key=lambda each: not each.blocking)
    yield f"- **{title}: {len(findings)}**{' (blocks)' * findings[0].blocking}"
    for each in findings[:SHOWN]:
        subject = f"{code(f'{each.session} {each.test}')}: " if each.test else ""
        yield f"  - {subject}{code(each.message)}" + (f", waived: {code(each.waiver)}" if each.waiver else "")
    if len(findings) > SHOWN:
        yield f"  - and {len(findings) - SHOWN} more"


def summary(judgement: Judgement) -> str:
    by_kind: dict[str, list[Finding]] = defaultdict(list)
    for finding in judgement.findings:
        by_kind[finding.kind].append(finding)
    scope = "rehearsal" if judgement.rehearsal else judgement.scope
    lines = [f"## opgate: {judgement.verdict.upper()} ({scope})"]
    change = [
        line for kind, title in OF_THE_CHANGE.items() if kind in by_kind for line in _group(title, by_kind.pop(kind))
    ]
    if change or judgement.baseline:
        lines += ["", "### This change", "", *(change or ["Nothing differs from the baseline."])]
    blocking = {
        kind: own for kind, findings in by_kind.items() if (own := [each for each in findings if each.blocking])
    }
    if blocking:
        lines += ["", "### Blocking", "", *(line for kind, own in blocking.items() for line in _group(code(kind), own))]
    lines += ["", "### Coverage", ""]
    for name, report in judgement.backends.items():
        lines.append(
            f"- {code(name)}: {'absent, or its claims are not known' if report.claimed is None else figures(report)}"
        )
    notes = [f"{code(kind)} {len(own)}" for kind, own in by_kind.items() if kind not in blocking and not own[0].waiver]
    lines += [f"- Tests: {tests(judgement)}", *[f"- Notes: {', '.join(notes)}"] * bool(notes)]
    return "\n".join([*lines, "", "`report.html` has every cell and finding.", ""])
