"""Says whether each replayed workload runs on each backend, in each dtype.

The gate reads no trace. So it answers `not known` wherever `opgate needs` would have to look at the recorded calls.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from opgate.gate.facts import Facts
from opgate.gate.verdict import CellReport, Finding, Severity, WorkloadAnswer, WorkloadReport
from opgate.model import Cell, DType, FindingKind
from opgate.model.trace import Demand, Need
from opgate.traces.answer import Verdict
from opgate.traces.needs import BLOCKING, MISSING, UNTESTED, Kernel, Standing, needs_of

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
            )
        merged[demand.op, demand.dtype] = demand
    return list(merged.values())


class _BackendResults:
    """What a run shows of the kernels of one backend."""

    def __init__(self, facts: Facts, backend: str, findings: Sequence[Finding]) -> None:
        self._backend = backend
        self._cells = {(cell.op, cell.dtype): report for cell, report in facts.cells.items() if cell.backend == backend}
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
        stopping: dict[str, list[str]] = defaultdict(list)
        for need in filter(self._stops, needs):
            stopping[need.status].append(need.op)
        if stopping:
            problems = " and ".join(f"{PROBLEMS[status]} ({_some(ops)})" for status, ops in stopping.items())
            return WorkloadAnswer(dtype, Verdict.NO, f"it needs kernels that {problems}", needs)
        doubts = self._doubts(demands, needs)
        if workload in self._incomplete:
            doubts.append("its trace lacks some calls")
        elif "" in self._unchecked:
            doubts.append("a trace is incomplete")
        if doubts:
            return WorkloadAnswer(dtype, Verdict.NOT_KNOWN, "; ".join(doubts), needs)
        return WorkloadAnswer(dtype, Verdict.YES, "every kernel that it was seen to need has passed a test", needs)

    def _stops(self, need: Need) -> bool:
        cell = self._cells.get((need.op, need.dtype))
        return need.status in BLOCKING and not (cell and cell.severity is Severity.EDGE)

    def _doubts(self, demands: Sequence[Demand], needs: Sequence[Need]) -> list[str]:
        """Return a clause for each reason why a workload that nothing stops may still not run."""
        to_test = {(self.standing.name_of(demand.op), demand.dtype) for demand in demands if demand.needs_test}
        ops: dict[str, list[str]] = defaultdict(list)
        for need in needs:
            cell = Cell(self._backend, need.op, need.dtype)
            if need.status in BLOCKING:
                ops["`opgate needs` says whether it reaches the faults of"].append(need.op)
            elif need.status in UNTESTED and (need.op, need.dtype) in to_test:
                ops["no test has checked"].append(need.op)
            elif str(cell) in self._unchecked or cell in self._kept_back:
                ops["some calls were not checked for"].append(need.op)
        for demand in demands:
            if demand.only_for_cpu and self.standing.name_of(demand.op) not in self.standing.claims:
                ops["`opgate needs` says which kernels take the place of"].append(demand.op)
        return [f"{doubt} {_some(names)}" for doubt, names in ops.items()]


def _note(cell: CellReport) -> str:
    if cell.severity is None:
        return ""
    where = f"only on {', '.join(cell.input_classes)}" if cell.severity is Severity.EDGE else "on ordinary input"
    return f"{where}; waived" if cell.waived else where


def _some(ops: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(ops))
    names = ", ".join(distinct[:NAMED])
    return f"{names} and {len(distinct) - NAMED} more" if len(distinct) > NAMED else names
