"""`kind: speed`: kernels' times beside another build's. Each op is a job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from opgate.model import Cell, DType, Job, matches
from opgate.model.folders import Folders
from opgate.model.speed import OtherBuild
from opgate.model.trace import Call
from opgate.suites.base import Problem, Suite
from opgate.suites.unrecorded import UNRECORDED, report_unrecorded, with_unrecorded
from opgate.traces.cache import stamped, trace_at
from opgate.traces.signature import call_name

if TYPE_CHECKING:  # reading a pipeline must stay quick, so these are imported where they are used
    from opgate.model.protocol import Listed, TimedKernels
    from opgate.suites.context import JobContext, SuiteContext

# Whether an output gets fresh pages depends on all that a process did before, and can double a kernel's time.
DEFAULT_ENV = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(1 << 32)}
CALLS_PER_CELL = 8


@dataclass(frozen=True, kw_only=True)
class SpeedSuite(Suite):
    """The kernels of some catalog entries and of some traces. docs/speed.md explains the keys."""

    kind: Literal["speed"] = "speed"
    against: OtherBuild
    ops: tuple[str, ...] = ()
    traces: tuple[str, ...] = ()
    dtypes: tuple[DType, ...] = ()
    modules: tuple[str, ...] = ()
    threshold: float = 0.1

    runs_alone = True
    default_env = DEFAULT_ENV

    def problems(self, dtypes: Collection[DType]) -> Iterator[Problem]:
        if not self.ops and not self.traces:
            yield Problem((), "this suite times nothing; give it `ops` or `traces`")
        if bool(self.against.install) == bool(self.against.python):
            yield Problem(("against",), "name the other build with either `install` or `python`")
        if not 0 < self.threshold < 10:
            yield Problem(("threshold",), "the threshold is a fraction above 0; write 0.1 for 10% slower")
        for dtype in self.dtypes:
            if dtype not in dtypes:
                yield Problem(("dtypes",), f"no backend of this suite has {dtype}; add it to that backend's `dtypes`")

    def op_modules(self, folders: Folders) -> tuple[str, ...]:
        return tuple(str(folders.resolve(module)) for module in self.modules)

    def inputs(self, context: SuiteContext, jobs: Sequence[Job]) -> list[Path]:
        return [context.folders.locate(file) for file in (*self.traces, *self.modules)]

    def list_jobs(self, context: SuiteContext) -> Listed:
        from opgate.model.protocol import Listed, ListTimings

        return with_unrecorded(context.ask(ListTimings(self._kernels(context)), Listed), context, self.traces)

    def run_job(self, context: JobContext) -> None:
        from opgate.model.protocol import TimeKernels

        if context.job.target == UNRECORDED:
            report_unrecorded(context, self.traces)
            return
        request = TimeKernels(self._kernels(context, context.job.target), context.job.target)
        context.compare_speed(request, self.against, self.threshold)

    def _kernels(self, context: SuiteContext, op: str = "*") -> TimedKernels:
        from opgate.model.protocol import TimedKernels

        dtypes = tuple(dtype for dtype in context.backend_dtypes if dtype in (self.dtypes or DType))
        calls = self._heaviest_calls(context, dtypes)
        return TimedKernels(
            suite=context.name,
            framework=context.framework,
            dtypes=dtypes,
            ops=self.ops,
            modules=self.op_modules(context.folders),
            calls={cell: named for cell, named in calls.items() if matches(cell.op, [op])},
        )

    def _heaviest_calls(self, context: SuiteContext, dtypes: Sequence[DType]) -> dict[Cell, dict[str, Call]]:
        """Return the calls that stand for each cell of the traces. A call on floats is timed in every float."""
        by_cell: dict[Cell, list[Call]] = defaultdict(list)
        for file in self.traces:
            for call in trace_at(stamped(context.folders.locate(file)), context.framework).calls:
                for dtype in dtypes:
                    fits = dtype is call.dtype or (dtype.is_float and call.dtype.is_float)
                    if fits and not call.optional:
                        by_cell[Cell(context.backend, call.op, dtype)].append(call)
        heaviest = {cell: sorted(calls, key=_work, reverse=True)[:CALLS_PER_CELL] for cell, calls in by_cell.items()}
        return {cell: {call_name(call): call for call in calls} for cell, calls in heaviest.items()}


def _work(call: Call) -> int:
    if call.problem:  # it cannot be timed, and only keeps its kernel from vanishing
        return -1
    return call.count * sum(tensor.size for tensor in (*call.tensors, *call.results))
