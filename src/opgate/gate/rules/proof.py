"""The rules that say where proof falls short. None of them blocks."""

from collections import defaultdict
from collections.abc import Iterator

from opgate.gate.facts import Facts
from opgate.gate.verdict import Finding, advisory
from opgate.model import FindingKind
from opgate.model.proof import Corruption

SHOWN = 10


def surviving_corruptions(facts: Facts) -> Iterator[Finding]:
    """Name the test to tighten for each cell that is reached, and of which a corruption goes unnoticed."""
    for cell, report in facts.cells.items():
        if report.tighten:
            message = f"tighten this test to prove {cell}: {report.unnoticed}"
            yield Finding(FindingKind.SURVIVES_CORRUPTION, False, message, test=report.tighten, cell=str(cell))


def zeros_only(facts: Facts) -> Iterator[Finding]:
    """Note a witness, or old results, under which a test proves a kernel by noticing zeros alone."""
    for name, report in facts.backends.items():
        if report.corruptions == (Corruption.ZEROS,):
            message = f"the witness of {name} knows only zeros, so a test that misses a small error may prove a kernel"
            yield advisory(FindingKind.ZEROS_ONLY, message)
        elif report.corruptions is None and report.proven:
            message = (
                f"the results of {name} are of format 1, where zeros alone made a proof; run them with this opgate"
            )
            yield advisory(FindingKind.ZEROS_ONLY, message)


def unregistered_forms(facts: Facts) -> Iterator[Finding]:
    """Note the ops whose in-place or `out=` form a backend never registered."""
    ops: dict[tuple[str, str], set[str]] = defaultdict(set)
    for cell, report in facts.cells.items():
        for form in report.unregistered:
            ops[cell.backend, form].add(cell.op)
    for (backend, form), names in ops.items():
        message = f"{backend} has no kernel for the {form} form of {', '.join(sorted(names)[:SHOWN])}"
        if len(names) > SHOWN:
            message += f" and {len(names) - SHOWN} more"
        yield advisory(FindingKind.UNREGISTERED_FORM, message)
