"""The rule about tests that passed in the baseline, and no longer run."""

import re
from collections.abc import Callable, Iterator
from itertools import islice

from opgate.gate.facts import Facts
from opgate.gate.old_failures import FORMAT_WITH_SIZES
from opgate.gate.outcomes import FOREIGN, split_key, without_round
from opgate.gate.tally import MAX_FINDINGS
from opgate.gate.verdict import Finding, Judgement, advisory
from opgate.model import FindingKind
from opgate.model.secrets import redact
from opgate.results.manifest import SessionStatus
from opgate.results.packed import unpack

_MAY_BE_RENAMED = re.compile(r"/\d+\b|0x[0-9a-f]{6}|@[0-9a-f]{7}| \(\d+\)$")
"""Formats 1 and 2 knew another tool's test by its parameter's number, an address or its position."""


def lost_tests(facts: Facts) -> Iterator[Finding]:
    """Note each test that passed in the baseline, and is now gone or skipped."""
    if facts.baseline is None or not facts.is_comparable:
        return
    lost = _lost(facts, facts.baseline)
    yield from islice(lost, MAX_FINDINGS)
    more = sum(1 for _ in lost)
    if more:
        yield advisory(FindingKind.LOST_TEST, f"{more} more of the kind '{FindingKind.LOST_TEST}'")


def _lost(facts: Facts, baseline: Judgement) -> Iterator[Finding]:
    outcomes = facts.outcomes
    for session, packed in baseline.passed.items():
        ran = set(outcomes.signatures.get(session, ()))
        if session in outcomes.passed:
            ran |= unpack(outcomes.passed[session].packed())
        skipped = unpack(outcomes.skipped[session].packed())
        lost = unpack(packed) - ran
        if baseline.format < FORMAT_WITH_SIZES:  # its ids have rounds, and no suites
            ran = {split_key(key)[0] for key in ran}
            skipped = {split_key(key)[0] for key in skipped}
            lost = {without_round(test, session) for test in lost} - ran
        would_run = _would_run(facts, session)
        for key in sorted(lost):
            test, suite = split_key(key)
            if key in skipped:
                state = "skipped"
            elif would_run(test):
                may_be_renamed = baseline.format < FORMAT_WITH_SIZES and _MAY_BE_RENAMED.search(test)
                state = "gone, or has a new id since the upgrade" if may_be_renamed else "gone"
            else:
                continue
            message = f"it passed in the baseline, and is {state}"
            yield Finding(FindingKind.LOST_TEST, False, message, session=session, test=redact(test), suite=suite)


def _would_run(facts: Facts, session: str) -> Callable[[str], bool]:
    """Return a function that says whether this run would hold a test of a session, if the test were still there."""
    if session == FOREIGN:
        return lambda _: facts.scope.full or bool(facts.reports)
    if session not in facts.pipeline.sessions:
        return lambda _: facts.scope.full and bool(facts.pipeline.sessions)
    manifests = [manifest for manifest in facts.scope.manifests if manifest.spec.session == session]
    progresses = [manifest.progress for manifest in manifests]
    if not manifests or any(each.status is not SessionStatus.FINISHED or each.unfinished for each in progresses):
        return lambda _: False
    selection = manifests[0].spec.selection
    if not selection or selection.ops or selection.tests:
        return lambda _: not selection
    files = [job for manifest in manifests for job in manifest.jobs if job.open]
    prefixes = tuple(f"{job.stand_in}::" for job in files)
    left_out = {test + job.suffix for job in files for test in job.left_out}
    return lambda test: test.startswith(prefixes) and test not in left_out
