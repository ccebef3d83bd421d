"""The rules about the waivers themselves."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding, advisory, failing
from opgate.model import FindingKind


def expired(facts: Facts) -> Iterator[Finding]:
    """Fail on a waiver that is past its date."""
    for waiver in facts.waivers.expired:
        message = f"the waiver for {waiver} ended on {waiver.until}; renew or remove it"
        yield failing(FindingKind.EXPIRED_WAIVER, message)


def unused(facts: Facts) -> Iterator[Finding]:
    """In a full gate, note the waivers that excused nothing."""
    if not facts.scope.full:
        return
    for waiver in facts.waivers.unused():
        yield advisory(FindingKind.UNUSED_WAIVER, f"the waiver for {waiver} excused nothing in this run")
