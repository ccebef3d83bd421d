"""The job that stands for the calls which a suite's traces lack. It leaves the run incomplete."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from opgate.model import Evidence, Job, Outcome, Result
from opgate.suites.cases import remaining_tests
from opgate.traces.cache import stamped, trace_at

if TYPE_CHECKING:
    from opgate.model.protocol import Listed
    from opgate.suites.context import JobContext, SuiteContext

UNRECORDED = "(unrecorded)"


def with_unrecorded(listed: Listed, context: SuiteContext, traces: Sequence[str]) -> Listed:
    """Return a suite's jobs, with one more if a trace is incomplete."""
    if not _gaps(context, traces):
        return listed
    job = Job(context.name, UNRECORDED, {f"{context.name}::{UNRECORDED}[{context.dtype or 'all'}]": None})
    return replace(listed, jobs=[*listed.jobs, job])


def report_unrecorded(context: JobContext, traces: Sequence[str]) -> None:
    """Give that job's test its result, which says why the traces are incomplete."""
    reason = "; ".join(_gaps(context, traces))
    for test in remaining_tests(context):
        context.record(Result(test, Outcome.SKIPPED, message=reason, evidence=Evidence(unchecked=reason)))


def _gaps(context: SuiteContext, traces: Sequence[str]) -> list[str]:
    gaps = []
    for file in traces:
        header = trace_at(stamped(context.folders.locate(file)), context.framework).header
        gaps += [f"{file} is incomplete, since {gap}" for gap in header.gaps]
    return gaps
