"""The rules about the files that the gate was given."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.next_steps import Steps, complete_session, resume_superseded, run_everything, with_steps
from opgate.gate.verdict import Finding, NextStep, advisory, failing, incomplete
from opgate.junit.session import SessionFolder
from opgate.model import FindingKind
from opgate.results.manifest import parse_folder_name


def unreadable_inputs(facts: Facts) -> Iterator[Finding]:
    """Report the files that were damaged or passed over."""
    for finding in facts.inputs.findings:
        folder = facts.inputs.damaged_folders.get(finding)
        if folder:
            yield with_steps(finding, complete_session(facts.commands, *parse_folder_name(folder.name), folder.parent))
        elif finding.kind is FindingKind.INTERRUPTED:
            yield with_steps(finding, resume_superseded(facts.commands))
        else:
            yield finding


def inconsistent_results(facts: Facts) -> Iterator[Finding]:
    """Block on plans and sessions that do not belong with the others."""
    for left_out in facts.consistent.left_out:
        folder = left_out.folder
        finding = incomplete(FindingKind.MISMATCH, left_out.message, folder.manifest.spec.session if folder else "")
        yield with_steps(finding, _steps_to_replace(facts, folder) if folder else run_everything(facts.commands))


def _steps_to_replace(facts: Facts, folder: SessionFolder) -> Steps:
    spec = folder.manifest.spec
    for kept in (manifest.spec for manifest in facts.scope.manifests if manifest.spec.session == spec.session):
        is_other_shard = kept.shard and spec.shard and kept.shard.count == spec.shard.count
        if kept.folder == spec.folder or not is_other_shard:  # the results at hand have no place for it
            return [NextStep("move that folder out of the results, then judge again", facts.commands.gate())]
    return complete_session(facts.commands, spec.session, spec.shard, folder.path.parent)


def results_of_another_checkout(facts: Facts) -> Iterator[Finding]:
    """Block on results that are not of this checkout. A gate that is given a path may judge any commit's."""
    checkout = facts.inputs.checkout
    if checkout is None or not checkout.commit:
        return
    differences = [folder.manifest.spec.origin.difference_from(checkout) for folder in facts.inputs.sessions]
    if differences and all(differences):
        message = f"these results are not of this checkout: they are from {differences[0]}"
        if facts.inputs.must_be_of_checkout:
            fix = "`opgate gate FOLDER` judges them all the same"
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
