"""The rule that holds the tolerances of a run against a baseline's."""

from collections.abc import Iterator
from functools import lru_cache

from opgate.gate.facts import Facts
from opgate.gate.loosening import loosenings
from opgate.gate.tolerances import FILE_MARK, in_format_1, watched_tests
from opgate.gate.verdict import Finding
from opgate.model import Cell, FindingKind
from opgate.model.checks import Checks
from opgate.model.tolerances import loosened

MAX_CHANGES = 5


def loosened_tolerances(facts: Facts) -> Iterator[Finding]:
    """Fail on a tolerance that has grown, and on a check that is gone."""
    if facts.baseline is None or not facts.is_comparable:
        return
    yield from _loosened_checks(facts, facts.baseline.tolerances)
    yield from _loosened_values(facts, facts.baseline.tolerances)


def _loosened_checks(facts: Facts, baseline: dict[str, dict[str, str]]) -> Iterator[Finding]:
    """Compare the tests whose checks were watched in both runs."""
    for subject, groups in facts.tolerances.items():
        if FILE_MARK not in subject or baseline.get(subject, groups) == groups:
            continue
        before = {watched.test: watched.checks for watched in watched_tests(subject, baseline[subject])}
        for watched in watched_tests(subject, groups):
            changes = _changes(before.get(watched.test, watched.checks), watched.checks)
            if changes:
                message = f"{watched.test}: {changes}"
                yield facts.waivable(FindingKind.LOOSENED_TOLERANCE, message, None, watched.test, watched.backend)


@lru_cache(maxsize=4096)
def _changes(before: str, after: str) -> str:
    if before == after:
        return ""
    try:
        changes = loosenings(Checks.parse(before), Checks.parse(after))
    except ValueError:
        return "its checks cannot be read; make the baseline again"
    if len(changes) > MAX_CHANGES:
        changes[MAX_CHANGES:] = [f"{len(changes) - MAX_CHANGES} more"]
    return ", and ".join(changes)


def _loosened_values(facts: Facts, baseline: dict[str, dict[str, str]]) -> Iterator[Finding]:
    """Compare the catalog's cells, and the tests that either run has in format 1."""
    subjects = {subject for subject in (*baseline, *facts.tolerances) if FILE_MARK not in subject}
    old = in_format_1(baseline, subjects)
    new = in_format_1(facts.tolerances, subjects)
    for subject in sorted(subject for subject in new if old.get(subject, new[subject]) != new[subject]):
        changes = []
        for name, text in new[subject].items():
            grown = loosened(old[subject].get(name, text), text)
            if grown:
                changes.append(f"{name} went from {grown[0]:g} to {grown[1]:g}")
        if not changes:
            continue
        backend, _, test = subject.partition(" ")
        cell = None if test else Cell.parse(subject)
        message = f"{test or subject}: {', and '.join(changes)}"
        yield facts.waivable(FindingKind.LOOSENED_TOLERANCE, message, cell, test, backend)
