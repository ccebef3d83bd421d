"""`kind: replay`: recorded calls, checked against the same calls on the CPU in a wider type. Each op is a job."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from opgate.document.types import ADDED_KEY, Count, Positive
from opgate.model import DType, Failure, Job
from opgate.model.folders import Folders
from opgate.model.trace import Call, Demand
from opgate.results.files import home
from opgate.suites.base import Problem, Suite, WorkerSetup
from opgate.suites.cases import DEFAULT_ENV, case_script, run_cases
from opgate.suites.unrecorded import UNRECORDED, report_unrecorded, with_unrecorded
from opgate.traces.cache import Stamped, stamped, trace_at
from opgate.traces.needs import demands_of, with_detours
from opgate.traces.routes import detours
from opgate.traces.selection import calls_for
from opgate.traces.signature import call_name

if TYPE_CHECKING:  # reading a pipeline must stay quick, so these are imported where they are used
    from opgate.model.protocol import Listed, RecordedCalls
    from opgate.suites.context import JobContext, SuiteContext
_reading = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class ReplaySuite(Suite):
    """The calls of some traces. docs/traces.md explains the keys."""

    kind: Literal["replay"] = "replay"
    traces: tuple[str, ...]
    max_calls: Positive | None = None
    preload: tuple[str, ...] = field(default=(), metadata=ADDED_KEY)
    retries: Count = 0

    can_rehearse = True
    generates_tests = True
    default_env = DEFAULT_ENV

    def problems(self, dtypes: Collection[DType]) -> Iterator[Problem]:
        if not self.traces:
            yield Problem(("traces",), "`traces` is empty; list files that `opgate record` wrote")

    def session_dtypes(self) -> Collection[DType]:
        return tuple(DType)

    def worker_setup(self, folders: Folders, env: Mapping[str, str | None]) -> WorkerSetup:
        return super().worker_setup(folders, env)._replace(preload=self.preload)

    def max_retries(self) -> int:
        return self.retries

    def list_jobs(self, context: SuiteContext) -> Listed:
        from opgate.model.protocol import ListCases, Listed

        return with_unrecorded(context.ask(ListCases(self._calls(context)), Listed), context, self.traces)

    def run_job(self, context: JobContext) -> None:
        if context.job.target == UNRECORDED:
            report_unrecorded(context, self.traces)
        else:
            run_cases(context, self._calls(context, context.job.target))

    def inputs(self, context: SuiteContext, jobs: Sequence[Job]) -> list[Path]:
        return [context.folders.locate(trace) for trace in self.traces]

    def replayed_traces(self) -> Sequence[str]:
        return self.traces

    def max_replays(self) -> int | None:
        return self.max_calls

    def workloads(self, context: SuiteContext) -> dict[str, list[Demand]]:
        card_ops = context.card_ops()
        workloads = {}
        for file in self.traces:
            calls = trace_at(stamped(context.folders.locate(file)), context.framework).calls
            workloads[file] = with_detours(demands_of(calls), [] if card_ops is None else detours(calls, card_ops))
        return workloads

    def incomplete_workloads(self, context: SuiteContext) -> list[str]:
        files = []
        for file in self.traces:
            header = trace_at(stamped(context.folders.locate(file)), context.framework).header
            if header.gaps or header.without_cell or header.lost_tests:
                files.append(file)
        return files

    def script(self, context: JobContext, test: str, failure: Failure) -> str:
        return case_script(context, self._calls(context, context.job.target), test, failure)

    def _calls(self, context: SuiteContext, op: str | None = None) -> RecordedCalls:
        """Return the session's calls: those of one op, or all."""
        from opgate.model.protocol import RecordedCalls

        assert context.dtype, "replays join only the sessions of dtypes"
        files = tuple(stamped(path) for path in self.inputs(context, ()))
        with _reading:
            by_op = _named_calls(files, context.framework, context.dtype, self.max_calls)
        calls = {name: named for name, named in by_op.items() if op in (None, name)}
        return RecordedCalls(
            suite=context.name,
            dtype=context.dtype,
            calls=calls,
            modules=context.op_modules,
            rehearse=context.rehearsal,
            narrowing=context.narrowing,
            lock=str(home() / "huge-call.lock"),
        )


@lru_cache(maxsize=32)
def _named_calls(
    files: tuple[Stamped, ...], framework: str, dtype: DType, max_calls: int | None
) -> dict[str, dict[str, Call]]:
    calls = [call for file in files for call in trace_at(file, framework).calls]
    chosen = calls_for(calls, dtype, max_calls)
    return {op: {call_name(call): call for call in of_op} for op, of_op in chosen.items()}
