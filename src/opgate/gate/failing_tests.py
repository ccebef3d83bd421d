"""Links the failed tests that have no aim with the kernels that they entered.

Such a test enters many kernels, and its failure does not say which is wrong. So the cell is not `failed`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import msgspec

from opgate.gate.cell_tally import MAX_TESTS
from opgate.gate.verdict import CellReport, Finding, State
from opgate.model import Cell, FindingKind
from opgate.results.manifest import Manifest
from opgate.traces.needs import VIEWS

MAX_SUSPECTS = 6
COPIES = ("copy", "_to_copy", "clone")


def with_failing_tests(
    cells: dict[Cell, CellReport], findings: Iterable[Finding], manifests: Sequence[Manifest]
) -> dict[Cell, CellReport]:
    """Return the cells, each with the tests that entered its kernel, had no aim, and failed.

    A test that is waived, or that passed on a retry, is named only where no passing test entered the kernel.
    """
    backends = {manifest.spec.session: manifest.spec.backend for manifest in manifests}
    failed: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.failure and not finding.cell and finding.session in backends:
            for kernel in finding.kernels or ():
                failed[backends[finding.session], kernel].append(finding)
    reports = dict(cells)
    for cell, report in cells.items():
        own = failed.get((cell.backend, str(cell)), [])
        tests = {finding.test for finding in own if report.state is State.UNTESTED or _stands(finding)}
        if tests:
            reports[cell] = msgspec.structs.replace(report, failing=sorted(tests)[:MAX_TESTS])
    return reports


def _stands(finding: Finding) -> bool:
    return finding.blocking or finding.kind is FindingKind.OLD_FAILURE


def with_suspects(findings: Iterable[Finding], cells: Mapping[Cell, CellReport]) -> list[Finding]:
    """Return the findings, each failure without an aim with the few kernels at which to look first."""
    counted = {str(cell): cell.op for cell in cells}
    named = []
    for finding in findings:
        if finding.failure and finding.kernels and not finding.cell:
            entered = {kernel: counted[kernel] for kernel in finding.kernels if kernel in counted}
            finding = msgspec.structs.replace(finding, suspects=_few(entered))
        named.append(finding)
    return named


def _few(ops: Mapping[str, str]) -> tuple[str, ...]:
    """Return the kernels that compute, or else those of custom ops, or nothing if even those are many."""
    computing = [kernel for kernel, op in ops.items() if op not in COPIES and not VIEWS.fullmatch(op)]
    custom = [kernel for kernel, op in ops.items() if "::" in op]
    for kernels in (computing, custom, list(ops)):
        if 0 < len(kernels) <= MAX_SUSPECTS:
            return tuple(kernels)
    return ()
