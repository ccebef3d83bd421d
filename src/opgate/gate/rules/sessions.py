"""The rules about a session that started."""

from collections.abc import Iterator

from opgate.gate.facts import Facts, SessionFacts
from opgate.gate.next_steps import complete_session, correct_or_resume, with_steps
from opgate.gate.verdict import Finding, State, advisory, failing, incomplete
from opgate.model import FindingKind
from opgate.model.custom_ops import PRELOAD, may_be_unloaded
from opgate.pipeline.schema import EvidenceLevel
from opgate.results import files
from opgate.results.manifest import SessionStatus

ENTERED = (State.PROVEN, State.REACHED)
SHOWN_JOBS = 3


def interrupted(facts: Facts) -> Iterator[Finding]:
    """Block on a session that did not finish."""
    for session in facts.sessions:
        if session.manifest.progress.status is SessionStatus.STARTED:
            finding = incomplete(FindingKind.INTERRUPTED, f"{session.name} did not finish", session.name)
            yield _to_run(facts, session, finding, resume=True)


def damaged_junit(facts: Facts) -> Iterator[Finding]:
    """Block on a finished session whose JUnit file is not the one that it wrote."""
    for session in facts.sessions:
        if session.manifest.progress.status is SessionStatus.FINISHED and not session.folder.junit:
            message = f"{session.folder.path / files.JUNIT} is missing or was changed"
            yield _to_run(facts, session, incomplete(FindingKind.DAMAGED, message, session.name))


def missing_results(facts: Facts) -> Iterator[Finding]:
    """Block on planned tests that have no result, and on jobs that did not reach their end."""
    for session in facts.sessions:
        progress = session.manifest.progress
        idle_jobs = [remark for remark in progress.remarks if remark.kind is FindingKind.NOTHING_RAN]
        for remark in idle_jobs:
            yield incomplete(remark.kind, remark.message, session.name)
        if progress.stopped:
            finding = failing(FindingKind.STOPPED, _what_did_not_run(session), session.name)
        elif session.missing:
            count = len(session.missing)
            message = f"{session.name} has no result for {count} planned test(s), such as {min(session.missing)}"
            if progress.reason:
                message += f" ({progress.reason})"
            finding = incomplete(FindingKind.MISSING_RESULTS, message, session.name)
        elif len(progress.unfinished) > len(idle_jobs):
            message = f"{len(progress.unfinished)} job(s) of {session.name} did not finish: {progress.reason}"
            finding = incomplete(FindingKind.MISSING_RESULTS, message, session.name)
        else:
            continue
        finding = _to_run(facts, session, finding, resume=True)
        if progress.reason and not progress.stopped:
            finding = with_steps(finding, correct_or_resume(facts.commands, session.name, finding.next_steps))
        yield finding


def _to_run(facts: Facts, session: SessionFacts, finding: Finding, resume: bool = False) -> Finding:
    """Return a finding with the steps that run its session, or its shard, again in the same folder."""
    shard = session.manifest.spec.shard
    return with_steps(
        finding, complete_session(facts.commands, session.name, shard, session.folder.path.parent, resume)
    )


def _what_did_not_run(session: SessionFacts) -> str:
    unfinished = session.manifest.progress.unfinished
    jobs = ", ".join(unfinished[:SHOWN_JOBS]) + (", ..." if len(unfinished) > SHOWN_JOBS else "")
    counts = f"{len(unfinished)} job(s) did not end"
    if session.missing:
        counts = f"{len(session.missing)} known test(s) did not run, and {counts}"
    return f"{session.name} was stopped by --max-failures: {counts} ({jobs})"


def filtered(facts: Facts) -> Iterator[Finding]:
    """Block a full gate on a session that ran with a filter."""
    for session in facts.sessions:
        if facts.scope.full and session.manifest.spec.selection:
            message = f"{session.name} ran with a filter, and a gate without --partial needs all of its tests"
            yield _to_run(facts, session, incomplete(FindingKind.FILTERED, message, session.name))


def no_witness(facts: Facts) -> Iterator[Finding]:
    """Block on a session that had no witness, unless the pipeline asks for none."""
    if facts.pipeline.config.gate.evidence is EvidenceLevel.NONE:
        return
    for session in facts.sessions:
        reason = session.manifest.platform.no_witness
        backend = session.manifest.spec.backend
        if reason and facts.pipeline.check and backend == "cpu":  # a function cannot fall back there
            unseen = "writes outside an output are unchecked, and no registered op is proven"
            yield advisory(FindingKind.NO_WITNESS, f"{unseen}: {reason}")
        elif reason:
            yield incomplete(FindingKind.NO_WITNESS, f"nothing is proven on {backend}: {reason}")


def remarks(facts: Facts) -> Iterator[Finding]:
    """Pass on what the run itself had to say."""
    for session in facts.sessions:
        for remark in session.manifest.progress.remarks:
            if remark.kind is not FindingKind.NOTHING_RAN:
                yield advisory(remark.kind, remark.message)


def unknown_claims(facts: Facts) -> Iterator[Finding]:
    """Name the ops of a claims file that the build lacks. One that a test has entered was defined by that test."""
    entered = {(cell.backend, cell.op) for cell, report in facts.cells.items() if report.state in ENTERED}
    for session in facts.sessions:
        backend = session.manifest.spec.backend
        lacking = [op for op in session.manifest.platform.lacking if (backend, op) not in entered]
        if lacking:
            message = f"the claims file of {backend} names ops that the build lacks: {', '.join(lacking)}"
            known = session.manifest.platform.ops.difference(lacking)
            if any(may_be_unloaded(op, known, facts.pipeline.config.framework) for op in lacking):
                message += f"; for a custom op, {PRELOAD}"
            yield advisory(FindingKind.UNKNOWN_CLAIM, message)


def unclaimed_ops(facts: Facts) -> Iterator[Finding]:
    """Name the ops that tests enter and Paddle's claims lack, as they lack a custom op that only a test loads."""
    if facts.pipeline.check:  # it claims nothing but the entries
        return
    for backend, report in facts.backends.items():
        if report.declared or not report.claims or not report.build or report.build.framework != "paddle":
            continue
        ops = sorted({cell.op for cell in facts.entered if cell.backend == backend}.difference(report.claims))
        if ops:
            fix = "to claim custom ops, name the module that loads them in the suite's `preload`"
            message = f"tests of {backend} entered ops that nothing claims: {', '.join(ops)}; {fix}"
            yield advisory(FindingKind.UNCLAIMED_OP, message)


def excluded_ops(facts: Facts) -> Iterator[Finding]:
    """In a full gate, name the claimed ops that have nothing to check."""
    if not facts.scope.full:
        return
    for session in facts.sessions:
        for op, reason in session.manifest.platform.excluded.items():
            yield advisory(FindingKind.EXCLUDED, f"{session.manifest.spec.backend}/{op} is excluded: {reason}")
