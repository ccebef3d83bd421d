"""Which kernels a workload needs on a backend, and how each of them stands there."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from opgate.model import DType
from opgate.model.trace import Call, Demand, Need
from opgate.traces.file import Trace
from opgate.traces.reach import FailedTest
from opgate.traces.routes import Detour
from opgate.traces.signature import call_name

MISSING = "missing"
CLAIMED = "claimed"
BLOCKING = (MISSING, "unsupported", "fallback", "failed")
UNTESTED = ("held_up", "not_run", "untested", CLAIMED)
WORST_FIRST = (*BLOCKING, *UNTESTED, "reached", "proven")
VIEWS = re.compile(
    r"as_strided|_?(unsafe_)?view.*|_reshape_alias|alias|detach|lift_fresh|t|expand|permute|transpose|(un)?squeeze"
    r"|select|slice|split(_with_sizes)?|unbind|unfold|diagonal|resize|set|(new_)?empty.*|_local_scalar_dense"
)
"""On torch these only arrange, allocate or read memory."""
NAMED = 6
PLAIN_ATTENTION = "To see the plain ops that take its place, record under `sdpa_kernel(SDPBackend.MATH)`."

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
    failures: Mapping[Kernel, Sequence[FailedTest]] = field(default_factory=dict)
    """The failed tests of each kernel for which all of them are known."""
    not_run: Mapping[Kernel, Sequence[FailedTest]] = field(default_factory=dict)
    """The tests that a waiver keeps from running."""
    failing: Mapping[Kernel, Sequence[str]] = field(default_factory=dict)
    """The unwaived tests without an aim that entered a kernel and failed."""
    replays: Collection[str] | None = None
    """The names of the replays that passed, if the pipeline replays the trace."""
    unreplayed: Collection[str] = ()
    """The ops of which a replay is missing, filtered out or skipped."""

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
    to_test = set()
    only_for_cpu = set()
    for call in calls:
        kernel = (call.op, dtype if dtype and call.dtype.is_float else call.dtype)
        counts[kernel] += call.count
        if not call.optional:
            required.add(kernel)
        if not (call.optional or call.is_plumbing):
            to_test.add(kernel)
        if call.optional and call.only_for_cpu:
            only_for_cpu.add(kernel)
    return [
        Demand(*kernel, counts[kernel], kernel not in required, kernel in to_test, kernel in only_for_cpu)
        for kernel in sorted(counts)
    ]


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


def replay_name(test: str) -> str:
    """Return `DTYPE-NAME` for a replay's id, which ends in `[DTYPE-NAME-MODE]`."""
    return test.rpartition("[")[2].rpartition("-")[0].removesuffix("_cut")


def replayed_calls(trace: Trace, standing: Standing, dtype: DType | None, tests: Iterable[str]) -> tuple[int, int]:
    """Return how many of a trace's calls are among some tests, and how many are of claimed kernels."""
    replays = set(map(replay_name, tests))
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
    kernels = [need for need in needs_of(required, standing) if need.status in UNTESTED]
    remarks = []
    if kernels:
        kernels.sort(key=lambda need: bool(VIEWS.fullmatch(need.op)))
        dtypes = ", ".join(sorted({need.dtype for need in kernels}))
        fix = f"Run a suite of `kind: replay`, with {dtypes} in the backend's `dtypes`."
        remarks.append(f"Not known: no test has checked {_some(kernels)}. {fix}")
    unchecked, _ = replayed_calls(trace, standing, dtype, standing.unchecked)
    if unchecked:
        remarks.append(
            f"Not known: the replay of {unchecked} of the calls could check nothing. `opgate gate` says why."
        )
    return remarks


def unreplayed(trace: Trace, standing: Standing, dtype: DType | None) -> list[str]:
    """Return a sentence on the kernels that passed other tests, but not every replay that the pipeline has for them."""
    if standing.replays is None:
        return []
    lacking = []
    for call in trace.calls:
        # In another dtype, a call may be replayed under the name of an equal call.
        is_as_recorded = dtype in (None, call.dtype) or not call.dtype.is_float
        has_no_replay = is_as_recorded and f"{call.dtype}-{call_name(call)}" not in standing.replays
        is_required = not (call.optional or call.is_plumbing)
        if is_required and (has_no_replay or standing.name_of(call.op) in standing.unreplayed):
            lacking.append(call)
    needs = needs_of(demands_of(lacking, dtype), standing)
    kernels = [need for need in needs if need.status not in (*BLOCKING, *UNTESTED)]
    fix = "Each call must pass: run every shard of the replay suite, with no filter and no `max_calls`."
    return [f"Not known: not every call was replayed for {_some(kernels)}. {fix}"] if kernels else []


def suspected(needs: Iterable[Need], standing: Standing) -> list[str]:
    """Return a sentence on the needed kernels that a failing test entered, which may be what made it fail."""
    kernels = [need for need in needs if standing.failing.get((need.op, need.dtype))]
    if not kernels:
        return []
    test = standing.failing[kernels[0].op, kernels[0].dtype][0]
    return [f"Not known: a failing test entered {_some(kernels)}. Fix {test} first."]


def untested_detours(detours: Iterable[Detour], standing: Standing) -> list[str]:
    """Return a sentence on the kernels that a card runs in place of the recorded ones, if no test has checked one."""
    needs = needs_of((detour.demand for detour in detours), standing)
    kernels = [need for need in needs if need.status in UNTESTED]
    if not kernels:
        return []
    fix = "Run a suite of `kind: catalog`, or your own tests."
    return [f"Not known: no test has checked {_some(kernels)}, which a card may run for this workload. {fix}"]


def other_routes(detours: Iterable[Detour], standing: Standing) -> list[str]:
    """Return a sentence for each part of a workload that the backend may do with other kernels than the CPU."""
    kernels: dict[str, set[str]] = defaultdict(set)
    for detour in detours:
        op = detour.demand.op
        if detour.recorded != (op,) and needs_of([detour.demand], standing):
            work = "an optimiser's step" if op.startswith("_foreach_") else min(detour.recorded, key=len)
            kernels[work].add(op)
    return [f"Another route: for {work}, a card may run {', '.join(sorted(ops))}." for work, ops in kernels.items()]


def _some(needs: Sequence[Need]) -> str:
    names = ", ".join(f"{need.op}/{need.dtype}" for need in needs[:NAMED])
    return f"{names} and {len(needs) - NAMED} more" if len(needs) > NAMED else names


def blind_spots(trace: Trace, standing: Standing, detours: Iterable[Detour] = ()) -> list[str]:
    """Return a sentence for each part of a workload whose needs the trace cannot name."""
    remarks = [f"Not known: the trace is incomplete, since {gap}." for gap in trace.header.gaps]
    cpu_ops = {call.op for call in trace.calls if call.only_for_cpu and call.optional}
    explained = {op for detour in detours if needs_of([detour.demand], standing) for op in detour.recorded}
    unexplained = cpu_ops.difference(standing.claims, explained)
    for op in sorted(unexplained.difference(f"{op}_backward" for op in unexplained)):
        remark = f"Not known: the CPU ran {op}, whose work this backend does in another way, or not at all."
        remarks.append(f"{remark} {PLAIN_ATTENTION}" if "attention" in op else remark)
    for op in trace.header.without_cell:
        remarks.append(f"Not known: {op} was called in a dtype that opgate has no name for.")
    if trace.header.lost_tests:
        lost = len(trace.header.lost_tests)
        remarks.append(f"Not known: the trace lacks the calls of the tests that failed while recorded ({lost}).")
    return remarks
