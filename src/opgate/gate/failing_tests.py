"""Names the failed tests of the kernels that no passing test entered.

A test without an aim enters many kernels, and its failure does not say which is wrong. So the cell is not `failed`.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec

from opgate.gate.cell_tally import MAX_TESTS
from opgate.gate.verdict import CellReport, Finding, State
from opgate.model import Cell
from opgate.results.manifest import Manifest


def with_failing_tests(
    cells: dict[Cell, CellReport], findings: Iterable[Finding], manifests: Sequence[Manifest]
) -> dict[Cell, CellReport]:
    """Return the cells, each untested one with the tests that entered its kernel, had no aim, and failed."""
    backends = {manifest.spec.session: manifest.spec.backend for manifest in manifests}
    failed: dict[tuple[str, str], set[str]] = defaultdict(set)
    for finding in findings:
        if finding.failure and not finding.cell and finding.session in backends:
            for kernel in finding.kernels or ():
                failed[backends[finding.session], kernel].add(finding.test)
    reports = dict(cells)
    for cell, report in cells.items():
        if report.state is State.UNTESTED and (cell.backend, str(cell)) in failed:
            tests = sorted(failed[cell.backend, str(cell)])
            reports[cell] = msgspec.structs.replace(report, failing=tests[:MAX_TESTS])
    return reports
