"""The rules about the waivers themselves."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.random_samples import sample_of
from opgate.gate.usable_waivers import usable_waivers
from opgate.gate.verdict import Finding, Verdict, advisory, failing
from opgate.model import FindingKind

MAX_NAME = 100
MAX_NOTES = 3
"""More stale waivers than this share one note."""


def expired(facts: Facts) -> Iterator[Finding]:
    """Fail on a waiver that is past its date."""
    for waiver in facts.waivers.expired:
        message = f"the waiver for {waiver} ended on {waiver.until}"
        if waiver.owner:
            message += f" (owner: {waiver.owner})"
        if waiver.issue:
            message += f" (issue: {waiver.issue})"
        yield failing(FindingKind.EXPIRED_WAIVER, message)


def unused(facts: Facts) -> Iterator[Finding]:
    """In a full and complete run, note the waivers that could have been used and were not."""
    if not facts.scope.full or not facts.is_complete:
        return
    candidates = facts.waivers.unused()
    stale = {id(waiver) for waiver in candidates if facts.reports and not waiver.backend and not waiver.build}
    for session in facts.sessions:
        stale.update(map(id, usable_waivers(candidates, session.folder, facts.pipeline)))
    names = [str(waiver) for waiver in candidates if id(waiver) in stale]
    if len(names) > MAX_NOTES:
        message = (
            f"{len(names)} waivers matched no failure in this run, such as the one for {names[0][:MAX_NAME]}; "
            "gate.json lists them, so remove those whose faults are fixed"
        )
        yield Finding(FindingKind.UNUSED_WAIVER, False, message, detail="\n".join(names))
        return
    for name in names:
        message = f"the waiver for {name} matched no failure in this run; remove it if the fault is fixed"
        yield advisory(FindingKind.UNUSED_WAIVER, message)


def broad(facts: Facts) -> Iterator[Finding]:
    """Note, once, that waivers without `fails` were used."""
    waivers = [waiver for waiver in facts.waivers.used() if waiver.run and not waiver.fails]
    if waivers:
        message = (
            f"{len(waivers)} waiver(s) accept any mismatch or fallback, "
            f"such as the one for {str(waivers[0])[:MAX_NAME]}; "
            "to narrow one, give it `fails` with the `failure` that gate.json shows for its tests"
        )
        yield advisory(FindingKind.BROAD_WAIVER, message)


def frequent_failures(facts: Facts) -> Iterator[Finding]:
    """Fail on a known fault that shows in many more of a cell's random samples than it did."""
    for manifest in facts.scope.manifests:
        if any(sample_of(pattern) for pattern in manifest.spec.selection.tests):
            return  # samples that were picked by name, as by --last-failed, say nothing of a rate
    for known, fault in facts.random_samples.too_frequent():
        message = f"{known.cell} fails in {fault.failed} of {fault.drawn} random samples, and "
        if known.waiver:
            message += f"the waiver for {str(known.waiver)[:MAX_NAME]} is for a rate of {known.rate:g}; "
            message += "if this is the same fault, correct its `rate`"
        else:
            message += f"the baseline has '{known.failure}' at a rate of about {known.rate:g}"
        yield Finding(FindingKind.FREQUENT_FAILURE, True, message, Verdict.FAIL, cell=str(known.cell))
