"""Says whether each replayed workload runs on each backend, in each dtype.

The gate reads a trace only to see whether it reaches the edge at which a kernel fails. It needs none for a verdict.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from opgate.gate.facts import Facts
from opgate.gate.replays import Replays
from opgate.gate.verdict import CellReport, Finding, Severity, State, WorkloadAnswer, WorkloadReport
from opgate.model import Cell, DType, FindingKind, UsageError
from opgate.model.trace import Call, Demand, Need
from opgate.traces.answer import Verdict
from opgate.traces.cache import stamped, trace_at
from opgate.traces.needs import BLOCKING, MISSING, UNTESTED, Kernel, Standing, demands_of, needs_of
from opgate.traces.reach import Encounter, FailedTest, Reach, encounters

PROBLEMS = {"failed": "fail", "fallback": "fall back", MISSING: "are missing", "unsupported": "are unsupported"}
"""In the order in which they are listed."""
NAMED = 3


def workload_reports(facts: Facts, findings: Sequence[Finding]) -> list[WorkloadReport]:
    """Return what each trace needs on each backend, and whether it runs there."""
    reports = []
    for backend, report in facts.backends.items():
        workloads: dict[str, list[Demand]] = {}
        for manifest in facts.scope.of_backend(backend):
            workloads |= manifest.platform.workloads
        if workloads and report.claims:
            results = _BackendResults(facts, backend, findings)
            for name, demands in workloads.items():
                answers = [results.answer(name, demands, dtype) for dtype in _dtypes(facts, backend, name, demands)]
                reports.append(WorkloadReport(name, backend, needs_of(demands, results.standing), answers))
    return reports


def failed_tests(findings: Iterable[Finding], cells: Mapping[Kernel, CellReport]) -> dict[Kernel, list[FailedTest]]:
    """Return the failed tests of each cell, waived or not, unless the findings list only some of them."""
    by_cell = defaultdict(list)
    for finding in findings:
        if finding.failure or finding.kind is FindingKind.FALLBACK:
            signature = finding.failure.signature if finding.failure else ""
            by_cell[finding.cell].append(FailedTest(finding.test, finding.edge, signature))
    failures = {}
    for kernel, cell in cells.items():
        tests = by_cell[str(cell.cell)]
        if cell.severity and len({test.id for test in tests}) >= cell.cases.failed:
            failures[kernel] = tests
    return failures


def _dtypes(facts: Facts, backend: str, workload: str, demands: Sequence[Demand]) -> list[DType | None]:
    """Return the float dtypes in which a workload was to be replayed. None stands for its recorded dtypes."""
    sessions = {session.name: session.dtype for session in facts.scope.expected if session.backend == backend}
    sessions |= {manifest.spec.session: manifest.spec.dtype for manifest in facts.scope.of_backend(backend)}
    for manifest in facts.scope.of_backend(backend):
        if manifest.progress.status.ran and workload not in manifest.platform.workloads:
            sessions.pop(manifest.spec.session, None)
    recorded = {demand.dtype for demand in demands if demand.dtype.is_float}
    replayed = [dtype for dtype in DType if dtype.is_float and dtype in sessions.values()]
    if not recorded:
        return [None]
    is_covered = len(recorded) == 1 and recorded.issubset(replayed)
    return [*replayed] if is_covered else [None, *replayed]


def _in_dtype(demands: Sequence[Demand], dtype: DType | None) -> list[Demand]:
    """Return the demands with `dtype` in the place of every float."""
    merged: dict[Kernel, Demand] = {}
    for demand in demands:
        if dtype and demand.dtype.is_float:
            demand = replace(demand, dtype=dtype)
        other = merged.get((demand.op, demand.dtype))
        if other:
            demand = replace(
                demand,
                calls=demand.calls + other.calls,
                optional=demand.optional and other.optional,
                needs_test=demand.needs_test or other.needs_test,
                only_for_cpu=demand.only_for_cpu or other.only_for_cpu,
                is_detour=demand.is_detour and other.is_detour,
            )
        merged[demand.op, demand.dtype] = demand
    return list(merged.values())


class _BackendResults:
    """What a run shows of the kernels of one backend."""

    def __init__(self, facts: Facts, backend: str, findings: Sequence[Finding]) -> None:
        self._backend = backend
        self._cells = {(cell.op, cell.dtype): report for cell, report in facts.cells.items() if cell.backend == backend}
        self._pipeline = facts.pipeline
        self._failures = failed_tests(findings, self._cells)
        self._replays: dict[str, list[Replays]] = defaultdict(list)
        for suite in facts.pipeline.config.suites:
            traces = facts.pipeline.suite(suite).replayed_traces()
            if traces:
                replays = Replays(facts, backend, suite)
                for workload in traces:
                    self._replays[workload].append(replays)
        self._kept_back = facts.outcomes.kept_back
        states = {kernel: report.state.value for kernel, report in self._cells.items()}
        notes = {kernel: _note(report) for kernel, report in self._cells.items()}
        self.standing = Standing(facts.backends[backend].claims, states, notes)
        manifests = facts.scope.of_backend(backend)
        self._incomplete = {name for manifest in manifests for name in manifest.platform.incomplete_workloads}
        sessions = {manifest.spec.session for manifest in manifests}
        self._unchecked = {
            finding.cell
            for finding in findings
            if finding.kind is FindingKind.UNCHECKED and finding.session in sessions
        }
        """The cells of the tests that could check nothing. The empty name stands for the gaps of a trace."""

    def answer(self, workload: str, recorded: Sequence[Demand], dtype: DType | None) -> WorkloadAnswer:
        """Return whether a workload runs in a dtype, with its failing kernels first."""
        demands = _in_dtype(recorded, dtype)
        needs = needs_of(demands, self.standing)
        needs.sort(key=lambda need: list(PROBLEMS).index(need.status) if need.status in PROBLEMS else len(PROBLEMS))
        edges = self._edges(workload, recorded, needs, dtype)
        needs = [_with_edge(need, edges.get((need.op, need.dtype))) for need in needs]
        unreplayed = self._unreplayed(workload, demands)
        stopping: dict[str, list[str]] = defaultdict(list)
        for need in needs:
            edge = edges.get((need.op, need.dtype))
            if edge and edge.reach <= Reach.REACHED:
                stopping[need.status].append(f"{need.op} on {edge.edge}")
            elif self._stops(need):
                stopping[need.status].append(need.op)
        if stopping:
            problems = " and ".join(f"{PROBLEMS[status]} ({_some(ops)})" for status, ops in stopping.items())
            return WorkloadAnswer(dtype, Verdict.NO, f"it needs kernels that {problems}", needs, unreplayed)
        doubts = self._doubts(demands, needs, edges, unreplayed)
        if workload in self._incomplete:
            doubts.append("its trace lacks some calls")
        elif "" in self._unchecked:
            doubts.append("a trace is incomplete")
        if doubts:
            return WorkloadAnswer(dtype, Verdict.NOT_KNOWN, "; ".join(doubts), needs, unreplayed)
        return WorkloadAnswer(dtype, Verdict.YES, "every kernel that it was seen to need has passed a test", needs)

    def _stops(self, need: Need) -> bool:
        cell = self._cells.get((need.op, need.dtype))
        return need.status in BLOCKING and not (cell and cell.severity is Severity.EDGE)

    def _unreplayed(self, workload: str, demands: Sequence[Demand]) -> list[str]:
        """Return the ops of which some recorded call has not passed its replay."""
        suites = self._replays.get(workload, [])
        ops = []
        for demand in demands:
            kernel = (self.standing.name_of(demand.op), demand.dtype)
            needs_replay = suites and demand.needs_test and not demand.is_detour
            if needs_replay and not any(replays.cover(kernel, demand.calls) for replays in suites):
                ops.append(kernel[0])
        return ops

    def _edges(
        self, workload: str, recorded: Sequence[Demand], needs: Sequence[Need], dtype: DType | None
    ) -> dict[Kernel, Encounter]:
        """Return how near the workload comes to the faults of each kernel that fails only at edges."""
        kernels = {(need.op, need.dtype) for need in needs if need.status in BLOCKING and not self._stops(need)}
        kernels.intersection_update(self._failures)
        calls: dict[Kernel, list[Call]] = defaultdict(list)
        for call in self._calls(workload, recorded) if kernels else ():
            calls[self.standing.name_of(call.op), dtype if dtype and call.dtype.is_float else call.dtype].append(call)
        return {
            kernel: encounters(self._failures[kernel], calls[kernel], kernel[1])[0]
            for kernel in kernels.intersection(calls)
        }

    def _calls(self, workload: str, recorded: Sequence[Demand]) -> Sequence[Call]:
        """Return a workload's calls, or none if the trace that was replayed is not at hand."""
        try:
            file = stamped(self._pipeline.folders.locate(workload))
            calls = trace_at(file, self._pipeline.config.framework).calls
        except (UsageError, OSError):
            return ()
        return calls if set(demands_of(calls)).issubset(recorded) else ()

    def _doubts(
        self, demands: Sequence[Demand], needs: Sequence[Need], edges: Mapping[Kernel, Encounter], unreplayed: list[str]
    ) -> list[str]:
        """Return a clause for each reason why a workload that nothing stops may still not run."""
        to_test = {(self.standing.name_of(demand.op), demand.dtype) for demand in demands if demand.needs_test}
        ops: dict[str, list[str]] = defaultdict(list)
        for need in needs:
            cell = Cell(self._backend, need.op, need.dtype)
            report = self._cells.get((need.op, need.dtype))
            if (need.op, need.dtype) in edges:
                ops["it is not seen to reach the faults of"].append(need.op)
            elif need.status in BLOCKING:
                ops["`opgate needs` says whether it reaches the faults of"].append(need.op)
            elif need.status in UNTESTED and (need.op, need.dtype) in to_test:
                ops["no test has checked"].append(need.op)
            elif str(cell) in self._unchecked or cell in self._kept_back:
                ops["some calls were not checked for"].append(need.op)
            elif need.op in unreplayed:
                ops["not every call was replayed for"].append(need.op)
            if report and report.failing and report.state is not State.UNTESTED:
                ops["a failing test entered"].append(need.op)
        for demand in demands:
            if demand.only_for_cpu and self.standing.name_of(demand.op) not in self.standing.claims:
                ops["`opgate needs` says which kernels take the place of"].append(demand.op)
        return [f"{doubt} {_some(names)}" for doubt, names in ops.items()]


def _with_edge(need: Need, edge: Encounter | None) -> Need:
    return replace(need, note=f"{need.note}; {edge}") if edge else need


def _note(cell: CellReport) -> str:
    if cell.severity is None:
        return ""
    where = f"only on {', '.join(cell.input_classes)}" if cell.severity is Severity.EDGE else "on ordinary input"
    return f"{where}; waived" if cell.waived else where


def _some(ops: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(ops))
    names = ", ".join(distinct[:NAMED])
    return f"{names} and {len(distinct) - NAMED} more" if len(distinct) > NAMED else names
