"""The rules about the files that the gate was given."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding, advisory, failing, incomplete
from opgate.model import FindingKind


def unreadable_inputs(facts: Facts) -> Iterator[Finding]:
    """Report the files that were damaged or passed over."""
    yield from facts.inputs.findings


def inconsistent_results(facts: Facts) -> Iterator[Finding]:
    """Block on plans and sessions that do not belong with the others."""
    for message, session in facts.consistent.left_out:
        yield incomplete(FindingKind.MISMATCH, message, session)


def results_of_another_checkout(facts: Facts) -> Iterator[Finding]:
    """Block on results that are not of this checkout. A gate that is given a path may judge any commit's."""
    checkout = facts.inputs.checkout
    if checkout is None or not checkout.commit:
        return
    differences = [folder.manifest.spec.origin.difference_from(checkout) for folder in facts.inputs.sessions]
    if differences and all(differences):
        message = f"these results are not of this checkout: they are from {differences[0]}"
        if facts.inputs.must_be_of_checkout:
            fix = "run again, or name their folder to judge them all the same: `opgate gate FOLDER`"
            yield incomplete(FindingKind.OTHER_SOURCE, f"{message}; {fix}")
        else:
            yield advisory(FindingKind.OTHER_SOURCE, message)


def hidden_failures(facts: Facts) -> Iterator[Finding]:
    """Fail on a report whose header admits failures that its cases do not show."""
    for report in facts.reports:
        if report.hidden:
            message = f"{report.path} admits {report.hidden} failure(s) that no case shows"
            yield failing(FindingKind.HIDDEN_FAILURE, message)


def empty_reports(facts: Facts) -> Iterator[Finding]:
    """Block on a report that holds no executed test."""
    for report in facts.reports:
        if not report.executed and not report.hidden:
            yield incomplete(FindingKind.NOTHING_RAN, f"{report.path} holds no executed test")
