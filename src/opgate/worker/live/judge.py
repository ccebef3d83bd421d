"""Holds one live call against the CPU, with the engine's checks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial
from pathlib import Path

from opgate.engine.case import Case, Check, Mismatch, Run
from opgate.engine.checks.accuracy import JUDGED, Accuracy
from opgate.engine.checks.form import Form
from opgate.engine.checks.updated import Updated
from opgate.engine.checks.values import Values
from opgate.engine.errors import NoReferenceError
from opgate.engine.mode import Observation
from opgate.engine.run import checks_for, find_mismatches
from opgate.engine.tensors import Tensor
from opgate.engine.traits import Traits
from opgate.model import Cell, DType, Evidence, trace
from opgate.worker.live import cuts
from opgate.worker.live.capture import Captured
from opgate.worker.live.framework import LiveFramework
from opgate.worker.live.replay import LiveReplay
from opgate.worker.replay.call import traits_for

MAX_ELEMENTS = 1 << 24
"""Of all tensors of a call that cannot be cut. Judging holds several copies of each in fp64."""
ELEMENTS_JUDGED_WHOLE = 1 << 23
"""A process cuts no call until its large calls have had so many elements together."""
UNINITIALISED = "it is uninitialised"
CHECKS: Sequence[Check] = (Form(), Values(), Updated())
CHECKS_IN_16_BITS = (*CHECKS, Accuracy())


class Outcome(IntEnum):
    """How the judging of a call ended. opgate/watching.h has the same numbers."""

    RIGHT = 0
    WRONG = 1
    UNCHECKED = 2
    NEVER_CHECKED = 3
    """Nor can any other call with these shapes be checked."""


@dataclass(frozen=True)
class Verdict:
    """What was found of one call."""

    outcome: Outcome
    message: str = ""
    """What is wrong, or why nothing was checked."""
    replay: LiveReplay | None = None
    """Of a wrong call, the part that was judged."""
    write_script: Callable[[Path], str] | None = None
    """Of a wrong call that has no replay, writes a script to a path, and gives what its reader must know."""
    is_in_part: bool = False
    """Only some rows or columns were judged."""


class HasRegions(ABC):
    """A `LiveFramework` that also hands over the calls of compiled regions."""

    @abstractmethod
    def verdict_of_region(self, captured: Captured) -> Verdict | None:
        """Judge a call of a region. Return None for the call of a kernel."""


class Judge:
    """Judges the calls of one process. `widened` gives the backend's relative tolerance for an op, or 0."""

    def __init__(self, framework: LiveFramework, backend: str, widened: Callable[[str, DType], float]) -> None:
        self._framework = framework
        self._backend = backend
        self._widened = widened
        self._traits: dict[str, Traits] = {}
        self._axes: dict[str, list[cuts.Axis]] = {}
        self._elements_left = ELEMENTS_JUDGED_WHOLE

    def verdict(self, captured: Captured) -> Verdict:
        """Judge a call. Raise `NoReferenceError` if no call like it can be judged."""
        if isinstance(self._framework, HasRegions) and (verdict := self._framework.verdict_of_region(captured)):
            return verdict
        call = captured.call
        traits = self._traits_of(call)
        if traits.random and _draws_nan(captured):
            return Verdict(Outcome.WRONG, "it drew a NaN")
        reason = _why_no_answer(traits) or self._framework.why_not(call)
        if reason:
            raise NoReferenceError(reason)
        if cuts.WANTED < captured.size <= self._elements_left:
            self._elements_left -= captured.size
            return self._along(captured, ())
        key = repr((call.overload or call.op, [held.array.shape for held in captured.tensors], _integers(call)))
        if key not in self._axes:
            self._axes[key] = self._free_axes(captured)
            return self._along(captured, self._axes[key])
        verdict = self._along(captured, self._axes[key])
        if verdict.outcome is Outcome.WRONG and self._axes[key]:
            # On the first call's values, any axis may have seemed free.
            self._axes[key] = self._free_axes(captured)
            verdict = self._along(captured, self._axes[key])
        return verdict

    def replay(self, captured: Captured) -> LiveReplay:
        """Return the replay of a call, or of a part of one."""
        return LiveReplay(self._framework, captured, self._traits_of(captured.call))

    def case(self, replay: LiveReplay) -> Case:
        """Return the case that makes a call again on the device."""
        framework = self._framework
        call = replay.call(framework.on_device, replay.dtype)
        widened = self._widened(call.kernel, call.dtype)
        reference = partial(replay.reference, max(widened, framework.least_tolerance(replay.recorded)))
        return Case(
            id=call.kernel,
            job=call.kernel,
            target=Cell(self._backend, call.kernel, call.dtype),
            call=call,
            mode=framework.device_mode(replay.recorded),
            reference=partial(reference, is_rough=False),
            rough_reference=partial(reference, is_rough=True),
            checks=CHECKS_IN_16_BITS if call.dtype in JUDGED else CHECKS,
            evidence=Evidence(),
        )

    def right_results(self, captured: Captured) -> Sequence[tuple[int, Tensor]]:
        """Do as `cuts.RunReference` says."""
        return self.replay(captured).right_results()

    def _free_axes(self, captured: Captured) -> list[cuts.Axis]:
        return cuts.free_axes(captured, self.right_results) if self._framework.may_cut(captured.call) else []

    def _along(self, captured: Captured, axes: Sequence[cuts.Axis]) -> Verdict:
        part = cuts.cut_along(captured, axes)
        if part.size > MAX_ELEMENTS:
            raise NoReferenceError(f"its tensors have over {MAX_ELEMENTS:,} elements, and no axis can be cut")
        replay = self.replay(part)
        for position in captured.changed:
            if position not in replay.traits.writes:
                return Verdict(Outcome.WRONG, f"the call changed input {position}", replay)
        case = self.case(replay)
        observation = Observation(replay.got())
        reference = case.cheapest_reference()
        mismatches = _mismatches(Run(case, reference, lambda _: observation))
        if mismatches:
            reference = case.reference()
            mismatches = _mismatches(Run(case, reference, lambda _: observation))
        if mismatches:
            scope = "" if part.size == captured.size else "in some rows or columns, "
            return Verdict(Outcome.WRONG, "\n".join(scope + mismatch.message for mismatch in mismatches), replay)
        if not any(expected.is_comparable for expected in reference.outputs):
            return Verdict(Outcome.NEVER_CHECKED, reference.weak)
        if reference.unchecked:
            return Verdict(Outcome.UNCHECKED, reference.unchecked)
        return Verdict(Outcome.RIGHT, is_in_part=part.size < captured.size)

    def _traits_of(self, call: trace.Call) -> Traits:
        key = repr((call.overload or call.op, _integers(call)))
        if key not in self._traits:
            traits = traits_for(call, self._framework.on_host, ())
            self._traits[key] = replace(traits, scratch=()) if self._framework.saves_for_gradient(call) else traits
        return self._traits[key]


def _mismatches(run: Run) -> list[Mismatch]:
    return [mismatch for _, mismatch in find_mismatches(run, checks_for(run))]


def _draws_nan(captured: Captured) -> bool:
    """Return whether a call that reads no tensor, and takes only finite numbers, gave a NaN."""
    if any(held.is_read for held in captured.inputs):
        return False
    if any(isinstance(leaf, dict) and "float" in leaf for leaf in trace.leaves(captured.call.arguments)):
        return False
    return captured.makes_nan


def _why_no_answer(traits: Traits) -> str:
    if traits.has_effects:
        return "it reads or writes files, or talks to other processes"
    if traits.random:
        return "it is random"
    return UNINITIALISED if traits.uninitialised else ""


def _integers(call: trace.Call) -> list[trace.Argument]:
    """Return a call's arguments, with only whether each float is zero. An optimiser's step size is new each time."""
    return [bool(leaf) if isinstance(leaf, float) else leaf for leaf in trace.leaves(call.arguments)]
