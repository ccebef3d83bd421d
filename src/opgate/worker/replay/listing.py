"""Turns recorded calls into the tests that one runner can run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from opgate.catalog.load import NOTHING_TO_CHECK
from opgate.model import Cell, DType, Job
from opgate.model.protocol import Listed, RecordedCalls
from opgate.worker.cases.catalog import without_skipped
from opgate.worker.cases.rehearsal import host_dtype
from opgate.worker.replay.case import Replay
from opgate.worker.replay.expectations import entry_for
from opgate.worker.replay.reference import ON_BITS
from opgate.worker.replay.size import fitted
from opgate.worker.replayer import Replayer


@dataclass(frozen=True)
class ReplayTest:
    """One recorded call in one dtype, in the runner's first mode."""

    id: str
    aim: Cell
    """In a rehearsal, the host's cell that stands in."""
    replay: Replay
    mode: str

    @property
    def gradient(self) -> bool:
        """Return whether the test checks gradients."""
        return self.replay.call.forward is not None


def list_jobs(replayer: Replayer, recorded: RecordedCalls) -> Listed:
    """Return a job for each op that has tests."""
    jobs: dict[str, Job] = {}
    for test in list_tests(replayer, recorded):
        op = test.replay.call.op
        jobs.setdefault(op, Job(recorded.suite, op, {})).tests[test.id] = test.aim
    return Listed(list(jobs.values()), NOTHING_TO_CHECK)


def list_tests(replayer: Replayer, recorded: RecordedCalls) -> Iterator[ReplayTest]:
    """Yield a test for each call that the runner takes."""
    runner = replayer.runner
    host_claims = set(runner.claims() or ()) if recorded.rehearse else set()
    for op, calls in recorded.calls.items():
        dtype = _stand_in(op, recorded.dtype, host_claims) if recorded.rehearse else recorded.dtype
        if op in NOTHING_TO_CHECK or dtype is None:
            continue
        for name, call in calls.items():
            fitting = fitted(call)
            replay = Replay(replayer, fitting, name if fitting is call else f"{name}_cut", recorded.dtype)
            gradient = call.forward is not None
            case = replay.case(replayer, dtype)
            modes = ["eager"] if call.problem else runner.modes(case, gradient, False)
            entry = entry_for(call)
            if entry:
                modes = without_skipped(modes, entry, runner.backend, call.framework)
            aim = Cell(runner.backend, runner.kernel(case.op, gradient) or op, dtype)
            for mode in modes[:1]:
                yield ReplayTest(f"{recorded.suite}::{op}[{recorded.dtype}-{replay.name}-{mode}]", aim, replay, mode)


def _stand_in(op: str, dtype: DType, host_claims: set[tuple[str, DType]]) -> DType | None:
    """Return the dtype in which the host's CPU rehearses an op, or None if it has none that can hold the values."""
    candidates = [host_dtype(dtype)]
    if ON_BITS.fullmatch(op):
        candidates = [dtype]
    elif dtype is not DType.BOOL and not dtype.is_complex:
        candidates.append(DType.FP64 if dtype.is_float else DType.INT64)
    for candidate in candidates:
        if not host_claims or (op, candidate) in host_claims:
            return candidate
    return None
