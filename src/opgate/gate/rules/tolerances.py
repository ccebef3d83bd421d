"""The rule that holds the tolerances of a run against a baseline's."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from opgate.gate.facts import Facts
from opgate.gate.loosening import loosenings
from opgate.gate.tolerances import FILE_MARK, in_format_1, watched_tests
from opgate.gate.verdict import Finding
from opgate.model import Cell, FindingKind
from opgate.model.checks import MAY_FAIL, UNREAD, Checks
from opgate.model.tolerances import loosened

MAX_CHANGES = 5

_NUMBER = re.compile(r"\d*\.\d+(e[-+]?\d+)?|\d+e[-+]?\d+|\b\d+\b")


def loosened_tolerances(facts: Facts) -> Iterator[Finding]:
    """Fail on a tolerance that has grown, and on a check that is gone."""
    if facts.baseline is None or not facts.is_comparable:
        return
    yield from _loosened_checks(facts, facts.baseline.tolerances, knows_caught=facts.baseline.format >= 3)
    yield from _loosened_values(facts, facts.baseline.tolerances)


def _loosened_checks(facts: Facts, baseline: dict[str, dict[str, str]], knows_caught: bool) -> Iterator[Finding]:
    """Compare the tests whose checks were watched in both runs.

    An old baseline does not say which checks may fail, and has no formula to hold against a bound that is unread.
    """
    for subject, groups in facts.tolerances.items():
        if FILE_MARK not in subject or baseline.get(subject, groups) == groups:
            continue
        before = {watched.test: watched.checks for watched in watched_tests(subject, baseline[subject])}
        after = {watched.test: watched.checks for watched in watched_tests(subject, groups)}
        if not knows_caught:
            after = {test: checks.replace(MAY_FAIL, "").replace(UNREAD, "") for test, checks in after.items()}
        before |= _with_other_numbers(before, after)
        for watched in watched_tests(subject, groups):
            changes = _changes(before.get(watched.test, after[watched.test]), after[watched.test])
            if changes:
                message = f"{watched.test}: {changes}"
                yield facts.waivable(FindingKind.LOOSENED_TOLERANCE, message, None, watched.test, watched.backend)


def _with_other_numbers(before: dict[str, str], after: dict[str, str]) -> dict[str, str]:
    """Return the old checks of the tests whose ids may hold a tolerance, and so have changed, by their new ids.

    An old test is left out if some new one has checks as tight.
    """
    new_tests: dict[str, list[str]] = defaultdict(list)
    for test in sorted(after.keys() - before.keys()):
        new_tests[_without_numbers(test)].append(test)
    old_checks: dict[str, str] = {}
    for test in sorted(before.keys() - after.keys()):
        successors = new_tests[_without_numbers(test)]
        if successors and all(_changes(before[test], after[successor]) for successor in successors):
            old_checks[successors.pop(0)] = before[test]
    return old_checks


def _without_numbers(test: str) -> str:
    function, bracket, parameters = test.partition("[")
    return function + bracket + _NUMBER.sub("#", parameters)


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
