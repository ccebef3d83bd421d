"""The one answer of `opgate needs`, and the kernels behind it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from opgate.model import DType
from opgate.model.enums import StrEnum
from opgate.model.trace import Call, Need
from opgate.traces.needs import BLOCKING, UNTESTED, VIEWS, WORST_FIRST, Kernel, Standing
from opgate.traces.reach import Encounter, Reach, encounters
from opgate.traces.routes import Detour

MAX_EDGES = 2


class Verdict(StrEnum):
    """Whether a workload runs rightly, and wholly, on a backend."""

    YES = "yes"
    NO = "no"
    NOT_KNOWN = "not known"


class Role(IntEnum):
    """What a workload needs a kernel for."""

    COMPUTE = 0
    VIEW = 1
    SETUP = 2


@dataclass(frozen=True)
class Row:
    """A needed kernel, with what orders it among the others."""

    need: Need
    role: Role
    stops: bool
    """It is missing, or fails on input that the workload has."""


@dataclass(frozen=True)
class Answer:
    """How a workload stands on a backend."""

    rows: Sequence[Row]
    """The worst first."""
    unknowns: Sequence[str]
    """A sentence for each thing that is not known."""
    has_results: bool

    @property
    def stopping(self) -> list[Row]:
        """Return the kernels that stop the workload. Those that compute come first."""
        return sorted((row for row in self.rows if row.stops), key=lambda row: row.role)

    @property
    def failing_elsewhere(self) -> list[Row]:
        """Return the kernels that fail only at edges which the trace is not seen to reach."""
        return [row for row in self.rows if row.need.status in BLOCKING and not row.stops]

    @property
    def verdict(self) -> Verdict:
        """Return the answer in a word. A claim alone is no yes."""
        if self.stopping:
            return Verdict.NO
        is_open = self.unknowns or self.failing_elsewhere or not self.has_results
        return Verdict.NOT_KNOWN if is_open else Verdict.YES

    @property
    def exit_status(self) -> int:
        """Return that of the command."""
        if self.stopping or self.failing_elsewhere:
            return 1
        return 3 if self.unknowns else 0


def answer_for(
    needs: Sequence[Need],
    calls: Sequence[Call],
    detours: Sequence[Detour],
    standing: Standing,
    dtype: DType | None,
    unknowns: Sequence[str],
) -> Answer:
    """Return the answer for some needs, each with a note on where it fails and on the route that leads to it."""
    by_kernel = _by_kernel(calls, standing, dtype)
    routes = {(standing.name_of(detour.demand.op), detour.demand.dtype): detour.recorded for detour in detours}
    has_layers = any(not call.is_setup for call in calls)
    rows = []
    unknowns = list(unknowns)
    for need in needs:
        kernel = (need.op, need.dtype)
        own_calls = by_kernel.get(kernel, [])
        # A card's own kernel gets the tensors of the ops that it replaces.
        replaced = [call for op in routes.get(kernel, ()) for call in by_kernel[standing.name_of(op), need.dtype]]
        met = encounters(standing.failures.get(kernel, ()), own_calls or replaced, need.dtype)
        kept_from = encounters(standing.not_run.get(kernel, ()), own_calls or replaced, need.dtype)
        role = _role(own_calls, has_layers)
        notes = [need.note]
        if need.status in BLOCKING:
            notes.append(_in_words(met))
        elif kept_from:
            notes.append(f"a waiver keeps it from running {_in_words(kept_from)}")
            if kept_from[0].reach < Reach.NOT_REACHED:
                unknowns.append(f"Not known: a waiver keeps {need.op}/{need.dtype} from running {kept_from[0]}.")
                need = need if need.status in UNTESTED else replace(need, status="not_run")
        if replaced and not own_calls:
            notes.append(f"a card's route for {', '.join(routes[kernel])}")
        if role is Role.SETUP:
            notes.append("only before the first layer")
        stops = need.status in BLOCKING and (not met or met[0].reach <= Reach.REACHED)
        rows.append(Row(replace(need, note="; ".join(filter(None, notes))), role, stops))
    rows.sort(key=lambda row: (WORST_FIRST.index(row.need.status), row.role))
    return Answer(rows, unknowns, standing.has_results)


def _by_kernel(calls: Sequence[Call], standing: Standing, dtype: DType | None) -> Mapping[Kernel, list[Call]]:
    by_kernel = defaultdict(list)
    for call in calls:
        by_kernel[standing.name_of(call.op), dtype if dtype and call.dtype.is_float else call.dtype].append(call)
    return by_kernel


def _role(calls: Sequence[Call], has_layers: bool) -> Role:
    if calls and has_layers and all(call.is_setup for call in calls):
        return Role.SETUP
    is_view = any(call.framework == "torch" and VIEWS.fullmatch(call.op) for call in calls[:1])
    return Role.VIEW if is_view else Role.COMPUTE


def _in_words(met: Sequence[Encounter]) -> str:
    """Return the nearest way in which a kernel fails, or the edges if it fails at several that are equally near."""
    nearest = [encounter for encounter in met if encounter.reach is met[0].reach]
    if not nearest or nearest[0].reach < Reach.REACHED:
        return str(nearest[0]) if nearest else ""
    edges = [encounter.edge for encounter in nearest]
    more = [f"{len(edges) - MAX_EDGES} more"] if len(edges) > MAX_EDGES else []
    return str(Encounter(nearest[0].reach, " and ".join([*edges[:MAX_EDGES], *more])))
