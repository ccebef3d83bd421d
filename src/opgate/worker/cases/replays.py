"""Turns recorded calls into the cases that one runner can run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache, partial

from opgate.catalog.load import NOTHING_TO_CHECK
from opgate.engine.case import Case, CaseSource
from opgate.engine.checks import CHECKS
from opgate.engine.checks.form import Form
from opgate.engine.checks.values import Values
from opgate.engine.errors import NoReferenceError
from opgate.engine.follow_ups import MAX_ELEMENTS, follow_ups
from opgate.engine.mode import IN_PLACE
from opgate.engine.reference import Reference
from opgate.engine.results import raised, unchecked
from opgate.engine.traits import Traits
from opgate.engine.witness import Witness
from opgate.model import Cell, DType, Evidence, Outcome, Result, Tolerance, trace
from opgate.model.protocol import RecordedCalls
from opgate.worker.cases.rehearsal import host_dtype
from opgate.worker.replay.call import Replay, traits_for
from opgate.worker.replay.edge_expectations import reference_at_edge
from opgate.worker.replay.edges import EdgeReplay, edge_replays
from opgate.worker.replay.expectations import reference_from
from opgate.worker.replay.reference import outputs_on_host, run_on_host
from opgate.worker.replay.size import alone_if_huge, fitted, weight_of
from opgate.worker.runner import Runner

EDGE_CHECKS = (Form(), Values())
"""A few outliers would decide a mean error, and the plain case makes the other checks."""


class ReplaySource(CaseSource):
    """A case for each call that the runner takes, in its first mode. `tolerances` are the widened ones, by kernel."""

    runs_kernels_for_reference = True

    def __init__(
        self, runner: Runner, suite: RecordedCalls, tolerances: Mapping[str, Tolerance], witness: Witness | None
    ) -> None:
        self._runner = runner
        self._host = _on_host(runner)
        self._suite = suite
        self._tolerances = tolerances
        self._witness = witness
        self._replays: dict[str, Replay] = {}
        """By the id of each case that has not run yet."""

    def cases(self, job: str | None = None) -> Iterator[Case]:
        suite = self._suite
        host_claims = set(self._runner.claims() or ()) if suite.rehearse else set()
        for op, calls in suite.calls.items():
            followed: dict[str, str] = {}
            for name in sorted(calls, key=lambda name: (_rank(calls[name]), name)):
                followed.setdefault(calls[name].overload, name)
            for name, recorded in calls.items() if op not in NOTHING_TO_CHECK else ():
                traits = traits_for(recorded, self._runner.replayer(), suite.modules)
                dtype = _stand_in(op, suite.dtype, traits, host_claims) if suite.rehearse else suite.dtype
                for case in self._case(recorded, name, traits, dtype) if dtype else ():
                    plain = self._replays[case.id]
                    yield case
                    if not (suite.rehearse or recorded.is_plumbing or recorded.problem):
                        yield from self._at_edges(case, plain)
                    is_followed = name == followed[recorded.overload]
                    if is_followed and not (suite.rehearse or recorded.is_plumbing or recorded.problem):
                        for later in self._following(case, recorded):
                            self._replays[later.id] = plain
                            yield later

    def _at_edges(self, case: Case, plain: Replay) -> Iterator[Case]:
        """Yield the cases that make a replay's call on the extremes that its inputs had over all calls."""
        for replay in edge_replays(plain):
            test = f"{case.id.rpartition('-')[0]}-{replay.edge}]"
            self._replays[test] = replay
            widened = self._tolerances.get(case.call.kernel)
            yield replace(
                case,
                id=test,
                call=replay.call(self._runner.replayer(), case.target.dtype),
                reference=partial(self._edge_reference, replay, widened.relative if widened else 0),
                checks=EDGE_CHECKS,
                evidence=replace(case.evidence, sample=f"{replay.name}+{replay.edge}"),
                proves=False,
                with_other_values=lambda: None,
                follows=case.id,
            )

    def _edge_reference(self, replay: EdgeReplay, floor: float) -> Reference:
        if replay.why_not():
            raise NoReferenceError(replay.why_not())
        on_host = run_on_host(replay, self._host, self._witness.look if self._witness else None)
        usual = outputs_on_host(replay.usual(), self._host, on_host.dtype)
        if self._witness:
            self._witness.look()  # the reference's kernels are not the case's
        return reference_at_edge(replay, on_host, usual, floor)

    def _following(self, case: Case, recorded: trace.Call) -> Iterator[Case]:
        """Yield the cases that make a replay again, also in place if its trace cannot say whether it was."""
        runner = self._runner
        follow = list(follow_ups(case, deep=False))
        yield from follow
        if runner.replayer().has_forms or not follow or not _fits_in_place(recorded):
            return
        if IN_PLACE in runner.without_skipped(runner.forms(case.call), case.call, recorded.framework):
            in_place = replace(
                case,
                id=f"{case.id.rpartition('-')[0]}-{IN_PLACE}]",
                mode=runner.mode(IN_PLACE),
                evidence=replace(case.evidence, mode=IN_PLACE),
                form=IN_PLACE,
                proves=False,
                follows=case.id,
            )
            yield in_place
            yield from follow_ups(in_place, deep=False)

    def room_for(self, case: Case, keep_alive: Callable[[], None]) -> AbstractContextManager[None]:
        return alone_if_huge(self._replays[case.id].recorded, self._suite.lock, keep_alive)

    def review(self, case: Case, result: Result) -> Result:
        replay = self._replays.pop(case.id)
        if case.form and result.outcome is Outcome.ERROR and self._cpu_refuses_too(case, replay, result):
            result = unchecked(case, f"the CPU refuses its {case.form} form too: {result.message}")
        is_refused_edge = isinstance(replay, EdgeReplay) and result.outcome is Outcome.ERROR
        if is_refused_edge and self._cpu_refuses_too(case, replay, result):
            result = unchecked(case, f"the CPU refuses these values too: {result.message}")
        if case.follows and result.outcome is Outcome.SKIPPED:  # the plain case says what is missing
            return replace(result, evidence=replace(result.evidence, unchecked=""))
        if result.outcome is Outcome.SKIPPED:
            return self._not_checked(case, replay, result.message)
        if result.outcome is Outcome.ERROR and self._cpu_refuses_too(case, replay, result):
            reason = f"the CPU refuses it too, in {case.target.dtype} and {case.mode.name} mode: {result.message}"
            return self._not_checked(case, replay, reason)
        return result

    def _case(self, recorded: trace.Call, name: str, traits: Traits, dtype: DType) -> Iterator[Case]:
        """Yield the case of a call that runs in `dtype`, if the runner has a mode for it."""
        runner = self._runner
        suite = self._suite
        fitting = fitted(recorded)
        replay = Replay(runner.replayer(), fitting, name if fitting is recorded else f"{name}_cut", suite.dtype, traits)
        call = replay.call(runner.replayer(), dtype)
        modes = ["eager"] if recorded.problem else runner.modes(call, False)
        widened = self._tolerances.get(call.kernel)
        for mode in runner.without_skipped(modes, call, recorded.framework)[:1]:
            test = f"{suite.suite}::{recorded.op}[{suite.dtype}-{replay.name}-{mode}]"
            self._replays[test] = replay
            reason = widened.reason if widened else ""
            floor = widened.relative if widened else 0
            reference = partial(self._reference, floor=floor, knows_dtypes=dtype is suite.dtype)
            case = Case(
                id=test,
                job=recorded.op,
                target=Cell(runner.backend, call.kernel, dtype),
                call=call,
                mode=runner.mode(mode),
                reference=partial(reference, replay),
                checks=CHECKS,
                evidence=Evidence(method="replay", mode=mode, sample=replay.name, tolerance_reason=reason),
                proves=not suite.rehearse,
            )
            # A replay's name seeds its values.
            other = Replay(runner.replayer(), fitting, f"{replay.name} again", suite.dtype, traits)
            other_case = replace(case, call=other.call(runner.replayer(), dtype), reference=partial(reference, other))
            yield replace(case, with_other_values=partial(replace, other_case))

    def _reference(self, replay: Replay, floor: float, knows_dtypes: bool) -> Reference:
        reason = replay.recorded.problem or replay.why_not()
        if reason or not replay.recorded.outputs:
            raise NoReferenceError(reason or "it gives no tensor that could be checked")
        on_host = run_on_host(replay, self._host, self._witness.look if self._witness else None)
        return reference_from(replay, on_host, floor, knows_dtypes)

    def _not_checked(self, case: Case, replay: Replay, reason: str) -> Result:
        """Return a skip, which leaves the run incomplete unless there was nothing to check."""
        recorded = replay.recorded
        is_internal = recorded.optional and not recorded.problem and replay.why_not()
        is_of_other_kind = trace.kind_of(replay.dtype) != trace.kind_of(recorded.dtype)  # it may refuse integers
        result = unchecked(case, reason)
        if recorded.is_plumbing or is_internal or is_of_other_kind:
            return replace(result, evidence=case.evidence)
        return result

    def _cpu_refuses_too(self, case: Case, replay: Replay, result: Result) -> bool:
        """Return whether the call was converted, and the plain CPU raises the very same error as a result has."""
        if replay.dtype is replay.recorded.dtype and case.mode.name == "eager":
            return False
        try:
            self._host.mode(case.mode.name).prepare(replay.call(self._host.replayer(), case.target.dtype)).invoke()
        except Exception as error:
            return raised(case.id, error).failure == result.failure
        return False


def _rank(recorded: trace.Call) -> tuple[bool, bool, bool, int]:
    """Order an op's calls by how well they serve to be made again: dense matrices first, and of those the smallest."""
    tensors = (recorded.forward or recorded).tensors
    has_views = any(tensor.strides is not None for tensor in tensors)
    has_matrix = any(sum(size > 1 for size in tensor.shape) > 1 for tensor in tensors)
    is_unfit = bool(recorded.problem) or sum(tensor.size for tensor in tensors) > MAX_ELEMENTS
    return is_unfit, has_views, not has_matrix, weight_of(recorded)


def _fits_in_place(recorded: trace.Call) -> bool:
    """Return whether a call's one result has the shape and the dtype of its first input."""
    results = [(tensor.shape, tensor.dtype) for tensor in recorded.results]
    return bool(recorded.tensors) and results == [(recorded.tensors[0].shape, recorded.tensors[0].dtype)]


@cache
def _on_host(runner: Runner) -> Runner:
    """Return the plain CPU's runner. It is made before any op has run, so once in a process."""
    return runner.on_host()


def _stand_in(op: str, dtype: DType, traits: Traits, host_claims: set[tuple[str, DType]]) -> DType | None:
    """Return the dtype in which the host's CPU rehearses an op, or None if it has none that can hold the values."""
    candidates = [host_dtype(dtype)]
    if traits.on_bits:
        candidates = [dtype]
    elif dtype is not DType.BOOL and not dtype.is_complex:
        candidates.append(DType.FP64 if dtype.is_float else DType.INT64)
    for candidate in candidates:
        if not host_claims or (op, candidate) in host_claims:
            return candidate
    return None
