"""The rule that holds the tolerances of a run against a baseline's."""

from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding
from opgate.model import Cell, FindingKind
from opgate.model.tolerances import loosened


def loosened_tolerances(facts: Facts) -> Iterator[Finding]:
    """Fail on a tolerance that has grown."""
    if facts.baseline is None or not facts.is_comparable:
        return
    for subject, tolerances in facts.tolerances.items():
        before = facts.baseline.tolerances.get(subject, tolerances)
        if before == tolerances:
            continue
        changes = []
        for name, text in tolerances.items():
            grown = loosened(before.get(name, text), text)
            if grown:
                changes.append(f"{name} went from {grown[0]:g} to {grown[1]:g}")
        if not changes:
            continue
        backend, _, test = subject.partition(" ")
        cell = None if test else Cell.parse(subject)
        message = f"{test or subject}: {', and '.join(changes)}"
        yield facts.waivable(FindingKind.LOOSENED_TOLERANCE, message, cell, test, backend)
