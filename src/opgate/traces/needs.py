"""Which kernels a workload needs on a backend, and how each of them stands there."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from opgate.model import DType
from opgate.model.trace import Call

MISSING = "missing"
CLAIMED = "claimed"
BLOCKING = (MISSING, "unsupported", "fallback", "failed")
WORST_FIRST = (*BLOCKING, "not_run", "untested", CLAIMED, "reached", "proven")

Kernel = tuple[str, DType]


@dataclass(frozen=True)
class Demand:
    """How often a workload calls a kernel."""

    op: str
    dtype: DType
    calls: int
    optional: bool
    """A device need not have the kernel."""


@dataclass(frozen=True)
class Need:
    """A kernel that a workload needs, and how it stands on one backend."""

    op: str
    dtype: DType
    calls: int
    status: str
    """`missing`, `claimed`, or the cell's state where there are results."""
    note: str = ""


@dataclass(frozen=True)
class Standing:
    """What is known of a backend."""

    claims: Mapping[str, Collection[DType]]
    states: Mapping[Kernel, str] = field(default_factory=dict)
    notes: Mapping[Kernel, str] = field(default_factory=dict)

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
