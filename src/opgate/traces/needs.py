"""Which kernels a workload needs on a backend, and how each of them stands there."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from opgate.model import DType
from opgate.model.trace import Call, Demand, Need
from opgate.traces.file import Trace
from opgate.traces.routes import Detour
from opgate.traces.signature import call_name

MISSING = "missing"
CLAIMED = "claimed"
BLOCKING = (MISSING, "unsupported", "fallback", "failed")
UNTESTED = ("held_up", "not_run", "untested", CLAIMED)
WORST_FIRST = (*BLOCKING, *UNTESTED, "reached", "proven")

Kernel = tuple[str, DType]


@dataclass(frozen=True)
class Standing:
    """What is known of a backend."""

    claims: Mapping[str, Collection[DType]]
    states: Mapping[Kernel, str] = field(default_factory=dict)
    notes: Mapping[Kernel, str] = field(default_factory=dict)
    has_results: bool = False
    unchecked: Collection[str] = ()
    """The ids of the tests that could check nothing."""

    def name_of(self, op: str) -> str:
        """Return the name under which an op is claimed. A claims file may add or leave out a namespace."""
        for name in (op, f"aten::{op}", op.rpartition("::")[2]):
            if name in self.claims:
                return name
        return op


def demands_of(calls: Iterable[Call], dtype: DType | None = None) -> list[Demand]:
    """Return the kernels that some calls enter. With `dtype`, that takes the place of every float."""
    counts: Counter[Kernel] = Counter()
    required = set()
    for call in calls:
        kernel = (call.op, dtype if dtype and call.dtype.is_float else call.dtype)
        counts[kernel] += call.count
        if not call.optional:
            required.add(kernel)
    return [Demand(*kernel, counts[kernel], kernel not in required) for kernel in sorted(counts)]


def with_detours(demands: Sequence[Demand], detours: Iterable[Detour]) -> list[Demand]:
    """Return the recorded kernels, and then the others that a card may run for them."""
    recorded = {(demand.op, demand.dtype) for demand in demands}
    others = (detour.demand for detour in detours)
    return [*demands, *(demand for demand in others if (demand.op, demand.dtype) not in recorded)]


def needs_of(demands: Iterable[Demand], standing: Standing) -> list[Need]:
    """Return how each kernel stands, worst first. An optional one is left out unless the backend claims it."""
    needs = []
    for demand in demands:
        kernel = (standing.name_of(demand.op), demand.dtype)
        dtypes = standing.claims.get(kernel[0], ())
        if demand.dtype in dtypes:
            needs.append(
                Need(*kernel, demand.calls, standing.states.get(kernel, CLAIMED), standing.notes.get(kernel, ""))
            )
        elif not demand.optional:
            needs.append(Need(*kernel, demand.calls, MISSING, f"claimed in {', '.join(dtypes)}" if dtypes else ""))
    return sorted(needs, key=lambda need: (WORST_FIRST.index(need.status), -need.calls, need.op))


def replayed_calls(trace: Trace, standing: Standing, dtype: DType | None, tests: Iterable[str]) -> tuple[int, int]:
    """Return how many of a trace's calls are among some tests, and how many are of claimed kernels."""
    # A replay's id ends in `[DTYPE-NAME-MODE]`.
    replays = {test.rpartition("[")[2].rpartition("-")[0].removesuffix("_cut") for test in tests}
    names = set()
    for call in trace.calls:
        its_dtype = dtype if dtype and call.dtype.is_float else call.dtype
        if its_dtype in standing.claims.get(standing.name_of(call.op), ()):
            names.add(f"{its_dtype}-{call_name(call)}")
    return len(names & replays), len(names)


def untested(trace: Trace, standing: Standing, dtype: DType | None) -> list[str]:
    """Return a sentence for each way in which the results, if there are any, leave a workload's kernels open."""
    if not standing.has_results:
        return []
    required = demands_of((call for call in trace.calls if not (call.optional or call.is_plumbing)), dtype)
    kernels = sorted(f"{need.op}/{need.dtype}" for need in needs_of(required, standing) if need.status in UNTESTED)
    remarks = []
    if kernels:
        fix = "Run a suite of `kind: replay`, with those dtypes in the backend's `dtypes`."
        remarks.append(f"Not known: no test has checked {', '.join(kernels)}. {fix}")
    unchecked, _ = replayed_calls(trace, standing, dtype, standing.unchecked)
    if unchecked:
        remarks.append(
            f"Not known: the replay of {unchecked} of the calls could check nothing. `opgate gate` says why."
        )
    return remarks


def untested_detours(detours: Iterable[Detour], standing: Standing) -> list[str]:
    """Return a sentence for each part of a workload that a card does with other kernels, if no test has checked one."""
    kernels_by_ops = defaultdict(list)
    for detour in detours:
        for need in needs_of([detour.demand], standing):
            if need.status in UNTESTED:
                kernels_by_ops[detour.recorded].append(f"{need.op}/{need.dtype}")
    remarks = []
    for ops, kernels in kernels_by_ops.items():
        route = f"{', '.join(kernels)}, which this backend may run where the CPU ran {', '.join(ops)}"
        remarks.append(f"Not known: no test has checked {route}. Run a suite of `kind: catalog`, or your own tests.")
    return remarks


def blind_spots(trace: Trace, standing: Standing, detours: Iterable[Detour] = ()) -> list[str]:
    """Return a sentence for each part of a workload whose needs the trace cannot name."""
    remarks = [f"Not known: the trace is incomplete, since {gap}." for gap in trace.header.gaps]
    cpu_ops = {call.op for call in trace.calls if call.only_for_cpu and call.optional}
    explained = {op for detour in detours if needs_of([detour.demand], standing) for op in detour.recorded}
    for op in sorted(cpu_ops.difference(standing.claims, explained)):
        remarks.append(f"Not known: the CPU ran {op}, whose work this backend does in another way, or not at all.")
    for op in trace.header.without_cell:
        remarks.append(f"Not known: {op} was called in a dtype that opgate has no name for.")
    if trace.header.lost_tests:
        remarks.append(
            f"Not known: the calls of the tests that failed while recorded ({len(trace.header.lost_tests)})."
        )
    return remarks
