"""Gives each claimed cell its state, and each backend its figures."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import msgspec

from opgate.gate.cell_tally import MAX_TESTS, CellTally
from opgate.gate.scope import Scope
from opgate.gate.tally import Tally
from opgate.gate.verdict import BackendReport, CellReport, Severity, State
from opgate.model import Cell, DType, matches
from opgate.pipeline.pipeline import Pipeline
from opgate.results.manifest import Manifest, Platform


class _SelectedCells:
    """The cells that a partial gate judges for one session."""

    def __init__(self, manifest: Manifest, tally: Tally, lacks_shards: bool) -> None:
        self._spec = manifest.spec
        selection = manifest.spec.selection
        self._is_narrowed = bool(lacks_shards or selection.tests or selection.cells or selection.jobs)
        self._cells: set[Cell | None] = set(selection.cells)
        for job in manifest.jobs:
            self._cells.update(job.tests.values())
        if lacks_shards or any(job.open for job in manifest.jobs):  # these tests earn what the witness sees
            self._cells.update(tally.cells)

    def __contains__(self, cell: Cell) -> bool:
        if self._spec.dtype not in (None, cell.dtype):
            return False
        if self._spec.selection.ops and not matches(cell.op, self._spec.selection.ops):
            return False
        return not self._is_narrowed or cell in self._cells


def judge_backend(pipeline: Pipeline, name: str, scope: Scope, tally: Tally) -> tuple[BackendReport, list[CellReport]]:
    """Return a backend's figures, and a report for each of its cells that counts."""
    manifests = [manifest for manifest in scope.of_backend(name) if manifest.platform.build]
    if not manifests or manifests[0].spec.rehearsal:
        return BackendReport(), []
    platform = reduce(Platform.completed_by, [manifest.platform for manifest in manifests])
    manifests[0] = replace(manifests[0], platform=platform)
    cells = _cell_reports(pipeline, name, manifests, scope, tally)
    counts = Counter(cell.state for cell in cells)
    input_classes = Counter(input_class for cell in cells for input_class in cell.input_classes)
    claimed = len(cells) - counts[State.UNSUPPORTED]
    had_witness = not any(manifest.platform.no_witness for manifest in manifests)
    version = platform.build.version if platform.build else ""
    report = BackendReport(
        claimed=claimed if platform.ops else None,
        **{state.value: counts[state] for state in State},
        excluded=sum(len(dtypes) for dtypes in platform.claims.values()) - len(cells),
        left_out=sum({manifest.spec.session: manifest.platform.left_out for manifest in manifests}.values()),
        waived=sum(cell.waived for cell in cells),
        ordinary=sum(cell.severity is Severity.ORDINARY for cell in cells),
        edge=sum(cell.severity is Severity.EDGE for cell in cells),
        coverage=100 * counts[State.PROVEN] / claimed if claimed and had_witness else None,
        floor=pipeline.config.gate.floor(name, version) if scope.full else 0,
        declared=platform.declared,
        own_ops=platform.declared and not pipeline.backend(name).claims,
        build=platform.build,
        devices=platform.devices,
        claims=platform.claims,
        unprobed=platform.unprobed,
        corruptions=platform.corruptions,
        refused=_refused(pipeline, name, manifests, scope),
        input_classes=dict(input_classes.most_common()),
    )
    return report, cells


def _cell_reports(
    pipeline: Pipeline, name: str, manifests: Sequence[Manifest], scope: Scope, tally: Tally
) -> list[CellReport]:
    unsupported: set[DType] = set()
    for manifest in manifests:
        for device in manifest.platform.devices:
            unsupported.update(set(pipeline.backend(name).dtypes).difference(device.dtypes))
    with_results = {manifest.spec.session for manifest in manifests}
    not_run = {each.dtype for each in scope.expected if each.backend == name and each.name not in with_results}
    run_in_part = {each.spec.dtype for each in manifests if scope.full and each.spec.session in scope.missing_shards}

    generated = {suite for suite in pipeline.config.suites if pipeline.suite(suite).generates_tests}

    lacking = [each for each in scope.expected if each.backend == name and each.name not in with_results]
    lacking += [pipeline.sessions[session] for session in sorted(with_results.intersection(scope.missing_shards))]

    reports = []
    for cell in _counted_cells(pipeline, name, manifests, scope, tally):
        cell_tally = tally.cells.get(cell) or CellTally()
        cell_tally.conclude()
        if cell.dtype in unsupported:
            cell_tally.mark(State.UNSUPPORTED)
        elif cell.dtype in not_run or (cell.dtype in run_in_part and cell_tally.state is State.UNTESTED):
            cell_tally.mark(State.NOT_RUN)
        report = _report(cell, cell_tally, manifests[0].platform, tally, generated)
        awaits = [session.name for session in lacking if session.dtype in (None, cell.dtype)]
        if awaits and report.state in (State.NOT_RUN, State.REACHED, State.UNTESTED):
            # The missing results may prove the cell, so no test is named for a change.
            report = msgspec.structs.replace(report, awaits=awaits, tighten="", weak_case="")
        reports.append(report)
    return reports


def _report(
    cell: Cell, cell_tally: CellTally, platform: Platform, tally: Tally, generated: Collection[str]
) -> CellReport:
    """Return a cell's report. `generated` are the suites whose tests opgate makes."""
    state = cell_tally.state
    tests = cell_tally.tests.get(state, [])
    proof = cell_tally.proof
    accuracies = cell_tally.accuracies
    is_reached = state is State.REACHED
    weak_test = cell_tally.test_to_tighten if is_reached else ""
    is_generated = weak_test.partition("::")[0] in generated
    return CellReport(
        *cell,
        state,
        cell_tally.waived,
        tests=[entry.test for entry in tests],
        reproduce=tally.reproducer.command(tests[0].manifest, tests[0].test) if tests else "",
        survives=proof.survives if is_reached else [],
        noticed=proof.noticed if is_reached else [],
        open_outputs=[str(output) for output in proof.open_outputs] if is_reached and proof.survives else [],
        tighten="" if is_generated else weak_test,
        weak_case=weak_test if is_generated else "",
        unentered=cell_tally.unentered if is_reached else [],
        flaky=cell_tally.flaky_provers if is_reached else [],
        meets_format_2=is_reached and proof.meets_format_2,
        composite=cell_tally.is_composite,
        implementations=_implementations(cell, cell_tally, platform, tally),
        unregistered=sorted(cell_tally.unregistered),
        relies_on=sorted(map(str, cell_tally.unproven_references)) if is_reached else [],
        passing=_passing(cell_tally) if state in (State.FAILED, State.FALLBACK) else [],
        held_by=sorted(map(str, cell_tally.held_by)),
        severity=cell_tally.severity,
        cases=cell_tally.cases,
        checks=cell_tally.checks,
        accuracy=max(accuracies.values(), default=None),
        least_accurate=max(sorted(accuracies), key=accuracies.__getitem__, default=""),
        called=sorted(cell_tally.called),
        delegated=cell_tally.delegated,
        input_classes=sorted(cell_tally.input_classes) if cell_tally.severity is Severity.EDGE else [],
    )


def _refused(
    pipeline: Pipeline, name: str, manifests: Sequence[Manifest], scope: Scope
) -> dict[str, tuple[DType, ...]]:
    """Return the dtypes that would count for each op, had its kernel not refused them."""
    refused = {}
    for op, dtypes in sorted(manifests[0].platform.refused.items()):
        counted = [dtype for dtype in dtypes if dtype in pipeline.backend(name).dtypes]
        if not scope.full:
            counted = [dtype for dtype in counted if any(_selects_whole(each, op, dtype) for each in manifests)]
        if counted and _is_counted(pipeline, name, op, manifests):
            refused[op] = tuple(counted)
    return refused


def _selects_whole(manifest: Manifest, op: str, dtype: DType) -> bool:
    """Return whether a session would run all tests of a cell, if the cell were claimed."""
    selection = manifest.spec.selection
    if manifest.spec.dtype not in (None, dtype) or selection.tests or selection.jobs or selection.cells:
        return False
    return not selection.ops or matches(op, selection.ops)


def _is_counted(pipeline: Pipeline, name: str, op: str, manifests: Sequence[Manifest]) -> bool:
    return matches(op, pipeline.backend(name).ops) and not any(op in each.platform.excluded for each in manifests)


def _passing(cell_tally: CellTally) -> list[str]:
    entries = [*cell_tally.tests.get(State.PROVEN, ()), *cell_tally.tests.get(State.REACHED, ())]
    return sorted({entry.test for entry in entries})[:MAX_TESTS]


def _implementations(cell: Cell, cell_tally: CellTally, platform: Platform, tally: Tally) -> dict[str, State]:
    """Return how far each of the kernels or overloads that share a cell has come."""
    names = platform.implementations.get(f"{cell.op}/{cell.dtype}") or platform.implementations.get(cell.op, ())
    proven = cell_tally.proof.implementations
    states = {}
    for name in names:
        if f"{cell}@{name}" in tally.credits.implementations:
            states[name] = State.PROVEN if proven.get(name) else State.REACHED
        else:
            states[name] = State.UNTESTED
    return states


def _counted_cells(
    pipeline: Pipeline, name: str, manifests: Sequence[Manifest], scope: Scope, tally: Tally
) -> list[Cell]:
    """Return the claims that neither the pipeline, the catalog nor a filter excludes."""
    config = pipeline.backend(name)
    cells = []
    for op, dtypes in sorted(manifests[0].platform.claims.items()):
        if _is_counted(pipeline, name, op, manifests):
            cells += [Cell(name, op, dtype) for dtype in dtypes if dtype in config.dtypes]
    if scope.full:
        return cells
    selections = [_SelectedCells(each, tally, each.spec.session in scope.missing_shards) for each in manifests]
    return [cell for cell in cells if any(cell in selection for selection in selections)]
