"""Gives each claimed cell its state, and each backend its figures."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from opgate.gate.completeness import missing_shards
from opgate.gate.tally import CellTally, Tally
from opgate.gate.verdict import BackendReport, CellReport, Finding, State, failing, lacking
from opgate.model import Cell, matches
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.results.manifest import Manifest


def _selected(manifest: Manifest, results: Tally, in_part: bool) -> Callable[[Cell], bool]:
    """Which cells a partial gate judges for this session."""
    aims = {aim for job in manifest.jobs for aim in job.tests.values()}
    if in_part or any(job.open for job in manifest.jobs):  # these tests earn what the witness sees
        aims |= results.cells.keys()
    ops, tests = manifest.selection.ops, manifest.selection.tests
    touched, narrowed = (
        set(manifest.selection.cells),
        in_part or tests or manifest.selection.cells or manifest.selection.jobs,
    )
    return lambda cell: (
        manifest.dtype in (None, cell.dtype)
        and (not ops or matches(cell.op, ops))
        and (not narrowed or cell in aims or cell in touched)
    )


def judge_backend(
    pipeline: Pipeline, name: str, expected: Sequence[Session], found: Sequence[Manifest], results: Tally, full: bool
) -> tuple[BackendReport, list[CellReport]]:
    manifests = [manifest for manifest in found if manifest.backend == name and manifest.build]
    if not manifests or manifests[0].rehearsal:
        return BackendReport(), []
    first, config = manifests[0], pipeline.backend(name)
    unseen = missing_shards(manifests)
    selections = [] if full else [_selected(manifest, results, manifest.session in unseen) for manifest in manifests]
    read = {manifest.session for manifest in manifests}
    not_run = {session.dtype for session in expected if session.backend == name and session.name not in read}
    in_part = {each.dtype for each in manifests if full and each.session in unseen}
    devices = {device for manifest in manifests for device in manifest.devices}
    unsupported = {dtype for dtype in config.dtypes for device in devices if dtype not in device.dtypes}
    cells, excluded = [], 0
    for op, dtypes in sorted(first.claims.items()):
        in_ops = matches(op, config.ops) and not any(op in manifest.excluded for manifest in manifests)
        for cell in (Cell(name, op, dtype) for dtype in dtypes):
            if not (in_ops and cell.dtype in config.dtypes and (full or any(each(cell) for each in selections))):
                excluded += 1
                continue
            tally = results.cells.get(cell) or CellTally()
            if cell.dtype in unsupported:
                tally.add(State.UNSUPPORTED, None, "")
            elif cell.dtype in not_run or (cell.dtype in in_part and tally.state is State.UNTESTED):
                tally.add(State.NOT_RUN, None, "")
            tests = tally.tests.get(tally.state, [])
            reproduce = results.command(tests[0][0], tests[0][1]) if tests and tests[0][0] else ""
            cells.append(CellReport(*cell, tally.state, tally.waived, [test for _, test in tests], reproduce))
    counts = Counter(cell.state for cell in cells)
    claimed = len(cells) - counts[State.UNSUPPORTED]
    witnessed = not any(manifest.no_witness for manifest in manifests)
    report = BackendReport(
        claimed=claimed if first.claims else None,
        **{state.value: counts[state] for state in State},
        excluded=excluded,
        waived=sum(cell.waived for cell in cells),
        coverage=100 * counts[State.PROVEN] / claimed if claimed and witnessed else None,
        floor=pipeline.config.gate.floor(name) if full else 0,
        declared=first.declared,
        build=first.build,
        devices=first.devices,
        claims=first.claims,
    )
    return report, cells


def floors(backends: Mapping[str, BackendReport], complete: bool) -> Iterator[Finding]:
    for name, report in backends.items():
        if not report.floor or report.build is None:
            continue
        if report.coverage is None:
            cause = "it ran without a witness" if report.claimed != 0 else "it has no supported claim"
            yield lacking("no_coverage", f"{name} has a coverage floor and no coverage: {cause}")
        elif complete and report.coverage < report.floor:
            figures = f"{report.proven} of {report.claimed} cells"
            yield failing("coverage", f"{name} proves {figures}, which is below its floor of {report.floor:g}%")
