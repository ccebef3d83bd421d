"""The rules about the waivers themselves."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.random_samples import sample_of
from opgate.gate.verdict import Finding, Verdict, advisory, failing
from opgate.model import FindingKind
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.waivers import Waiver
from opgate.results.manifest import Manifest

MAX_NAME = 100


def expired(facts: Facts) -> Iterator[Finding]:
    """Fail on a waiver that is past its date."""
    for waiver in facts.waivers.expired:
        message = f"the waiver for {waiver} ended on {waiver.until}; renew or remove it"
        if waiver.owner:
            message += f" (owner: {waiver.owner})"
        if waiver.issue:
            message += f" (issue: {waiver.issue})"
        yield failing(FindingKind.EXPIRED_WAIVER, message)


def unused(facts: Facts) -> Iterator[Finding]:
    """In a full and complete run, note the waivers that excused nothing, unless they are for another host or build."""
    if not facts.scope.full or not facts.is_complete:
        return
    for waiver in facts.waivers.unused():
        is_for_reports = bool(facts.reports) and not waiver.backend and not waiver.build
        if is_for_reports or any(_could_apply(waiver, each.manifest, facts.pipeline) for each in facts.sessions):
            yield advisory(FindingKind.UNUSED_WAIVER, f"the waiver for {waiver} excused nothing in this run")


def broad(facts: Facts) -> Iterator[Finding]:
    """Note, once, that waivers without `fails` were used."""
    waivers = [waiver for waiver in facts.waivers.used() if waiver.run and not waiver.fails]
    if waivers:
        message = (
            f"{len(waivers)} waiver(s) excuse any mismatch or fallback, "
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


def _could_apply(waiver: Waiver, manifest: Manifest, pipeline: Pipeline) -> bool:
    """Return whether a session that ran has a waiver's backend, build and dtype."""
    spec = manifest.spec
    if not waiver.applies(spec.backend, manifest.platform.version, spec.session):
        return False
    dtypes = {spec.dtype} if spec.dtype else set(pipeline.backend(spec.backend).dtypes)
    for device in manifest.platform.devices:
        dtypes.intersection_update(device.dtypes)
    return not waiver.dtype or not dtypes.isdisjoint(waiver.dtype)
