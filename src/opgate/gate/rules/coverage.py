"""The rules that hold coverage against the pipeline's floors."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding, advisory, failing, incomplete
from opgate.model import FindingKind

SHOWN = 10


def floors(facts: Facts) -> Iterator[Finding]:
    """Fail a complete run in which a backend proves less than its floor."""
    is_complete = facts.is_complete
    for name, report in facts.backends.items():
        if not report.floor or report.build is None:
            continue
        if report.coverage is None:
            cause = "it has no supported claim" if report.claimed == 0 else "it ran without a witness"
            yield incomplete(FindingKind.NO_COVERAGE, f"{name} has a coverage floor and no coverage: {cause}")
        elif is_complete and report.coverage < report.floor:
            figures = f"{report.proven} of {report.claimed} cells"
            yield failing(
                FindingKind.COVERAGE, f"{name} proves {figures}, which is below its floor of {report.floor:g}%"
            )


def changed_lines(facts: Facts) -> Iterator[Finding]:
    """Fail a change of which too few lines ran."""
    settings = facts.pipeline.config.gate.changed_lines
    lines = facts.inputs.line_coverage
    if settings is None or lines is None:
        return
    for pattern in lines.unmatched:
        yield incomplete(FindingKind.CHANGED_LINES, f"there is no coverage report at {pattern}")
    if lines.unmeasured:
        message = (
            f"no report measures a changed line of {', '.join(lines.unmeasured[:SHOWN])}; check the reports' paths"
        )
        yield advisory(FindingKind.UNMEASURED, message)
    covered = len(lines.covered)
    measured = covered + len(lines.missed)
    message = f"{covered} of {measured} measured changed lines are covered"
    if lines.missed:
        message += "; missed: " + ", ".join(f"{file}:{line}" for file, line in sorted(lines.missed)[:SHOWN])
    if 100 * covered < settings.floor * measured and not lines.unmatched:
        yield failing(FindingKind.CHANGED_LINES, f"{message} (floor {settings.floor:g}%)")
    else:
        yield advisory(FindingKind.CHANGED_LINES, message)
