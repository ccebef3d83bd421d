"""The result is right when each axis in turn has another length: around a tile, a model's width, or very long."""

import contextlib
import re
import time
import traceback
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from opgate.engine.case import Axis, Case, Check, Mismatch, Run
from opgate.engine.checks.again import assertions, first_wrong, right_outputs
from opgate.engine.checks.form import wrong_forms
from opgate.engine.checks.inputs_unchanged import InputsUnchanged
from opgate.engine.errors import SkipCaseError
from opgate.engine.memory import reuse_freed_blocks, skip_if_out_of_memory
from opgate.engine.mode import Observable, Observation
from opgate.engine.results import raised
from opgate.engine.source import helpers_of
from opgate.engine.witness import Witness

MAX_CPU_SECONDS = 10
MAX_QUICK = 1 << 14
"""Up to this length, a call is made without a trial of its speed."""
NO_AXIS = (
    "no axis can take these lengths: the reference raises, is too slow or has ties, or the kernel raises at twice one"
)
_EVERY_LENGTH = [InputsUnchanged()]
_REFUSAL = re.compile(
    r"support|(must|should) be|at most|too (large|big|long)|exceed|multiple of|divisible", re.IGNORECASE
)
_ABOUT_VALUES = re.compile(r"is(nan|inf|finite)|close|\.(all|any|equal)\(|mismatched elements", re.IGNORECASE)
"""An `assert` like this checks a result, and states no limit."""


class Resized(NamedTuple):
    """A run at another length, with what was wrong there. `check` is None if the outputs were."""

    run: Run
    check: Check | None = None
    mismatch: Mismatch | None = None


@dataclass(frozen=True, eq=False)
class Sizes(Check):
    """Each length is held against the reference at that length. An axis stops at its first fault."""

    label: str
    lengths: Sequence[int]
    widths: Sequence[int] = ()
    """More lengths, for an axis that is the last of some input."""
    guards: Sequence[Check] = ()
    """More checks for the first length, where a kernel that stores whole tiles writes too far."""
    only_widths: bool = False
    guards_may_crash: bool = False
    """A guard finds its fault through a crash, so the script of a crash must have it."""

    is_in_every_script = True
    calls_again = True

    @property
    def name(self) -> str:
        return self.label

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        right_outputs(run, run.case.mode)
        reuse_freed_blocks()
        found: list[Mismatch | None] = []
        unchecked = ""
        for axis in self._axes(run):
            try:
                found += self._along(run, axis)
            except SkipCaseError as error:
                unchecked = str(error)
        mismatches = [mismatch for mismatch in found if mismatch]
        if unchecked and not mismatches:
            raise SkipCaseError(unchecked)
        if not found and not run.verdicts.passed:
            raise SkipCaseError(NO_AXIS)
        yield from mismatches

    def _along(self, run: Run, axis: Axis) -> Iterator[Mismatch | None]:
        """Yield what is wrong at each length, up to the first fault. A length that is refused leaves it unchecked."""
        refused = ""
        for position, (length, resized) in enumerate(self._runs(run, axis)):
            circumstance = f"with {axis.name} of length {length}"
            if length > MAX_QUICK and _is_slow(run, axis, length):
                raise SkipCaseError(f"unchecked, since the call may take over {MAX_CPU_SECONDS} seconds {circumstance}")
            try:
                found = _wrong_in(resized, [*_EVERY_LENGTH, *(self.guards if position == 0 else ())])
            except SkipCaseError:  # a guard's layout is refused
                continue
            except Exception as error:
                found = Resized(resized, None, unless_refused_size(error, circumstance))
                if found.mismatch is None:
                    refused = refused or f"the kernel refuses a call {circumstance}: {raised('', error).message}"
                    continue
            if found.mismatch:
                shapes = " and ".join(str(list(shape)) for shape in resized.case.call.shapes)
                yield found.mismatch.when(circumstance, f"{circumstance}, on {shapes}", found)
                return
            yield None
        if refused:
            raise SkipCaseError(refused)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        if mismatches:
            yield from _lines_of(mismatches[0].variant)
            return
        for axis in self._axes(run):  # it crashed, so no run is safe to make here
            for length, resized in self._runs(run, axis):
                yield f"print({f'{axis.name} of length {length}'!r}, flush=True)"
                guard = self.guards[0] if self.guards_may_crash else None
                yield from _lines_of(Resized(replace(resized, reference=resized.case.reference()), guard))

    def _axes(self, run: Run) -> list[Axis]:
        return [axis for axis in run.case.axes() if axis.is_last or not self.only_widths]

    def _runs(self, run: Run, axis: Axis) -> Iterator[tuple[int, Run]]:
        for length in [*self.lengths, *(self.widths if axis.is_last else ())]:
            case = axis.at(length)
            if case:
                yield length, _run_of(replace(case, mode=run.case.mode), run.witness)


def agrees(case: Case) -> bool:
    """Return whether a kernel gives a case's outputs. A source learns from this which axes may be made short."""
    try:
        return _wrong_in(_run_of(case, None), ()).mismatch is None
    except Exception:
        return False


def answers(case: Case) -> bool:
    """Return whether a kernel gives outputs of the right form. A source learns from this which axes may grow."""
    try:
        run = _run_of(case, None)
        return not any(wrong_forms(run.reference, run.observation.outputs))
    except Exception:
        return False


def _is_slow(run: Run, axis: Axis, length: int) -> bool:
    """Return whether a call would take too long if its time grew with the square of the length."""

    def seconds(fraction: int) -> float:
        case = axis.at(length // fraction)
        started = time.process_time()
        with contextlib.suppress(Exception):  # the long call will show it
            if case:
                run.case.mode.prepare(case.call).invoke()
        return time.process_time() - started

    def is_over_the_limit(fraction: int) -> bool:
        limit = MAX_CPU_SECONDS / 16**2
        # The first call may compile the kernel, and each pays for its mode's program.
        return seconds(fraction) > limit and seconds(fraction) - seconds(16 * fraction) > limit

    # An interpreted kernel takes many seconds even for a sixteenth.
    return (run.case.call.is_function and is_over_the_limit(256)) or is_over_the_limit(16)


def unless_refused_size(error: Exception, circumstance: str) -> Mismatch | None:
    """Return the mismatch for the exception that is being handled. A clear refusal of a size is no wrong answer."""
    skip_if_out_of_memory(error, circumstance)
    statement = traceback.extract_tb(error.__traceback__)[-1].line or ""
    is_limit = isinstance(error, AssertionError) and not _ABOUT_VALUES.search(f"{statement} {error}")
    if is_limit or isinstance(error, NotImplementedError) or _REFUSAL.search(str(error)):
        return None
    return Mismatch(f"raises {type(error).__name__}", raised("", error).message)


def _run_of(case: Case, witness: Witness | None) -> Run:
    @cache
    def observation() -> Observation:
        return case.mode.prepare(case.call).invoke()

    return Run(case, case.cheapest_reference(), lambda _: observation(), witness)


def _wrong_in(run: Run, guards: Sequence[Check]) -> Resized:
    outputs = run.observation.outputs
    if first_wrong(run, run.reference, outputs):
        run = replace(run, reference=run.case.reference())
        mismatch = first_wrong(run, run.reference, outputs)
        if mismatch:
            return Resized(run, None, mismatch)
    for check in guards:
        can_be_made = all(need in run.case.mode.observes for need in check.needs)
        for mismatch in check.mismatches(run) if can_be_made else ():
            return Resized(run, check, mismatch)
    return Resized(run)


def _call_lines(run: Run, observed: Collection[Observable]) -> Iterator[str]:
    call = run.case.call
    yield from helpers_of(call.given)
    yield run.case.mode.prepare(call).for_memory_checks().script(observed)


def _lines_of(found: Resized) -> Iterator[str]:
    run, check, mismatch = found
    mismatches = [mismatch] if mismatch else []
    if check:
        yield from check.before_the_call(run, mismatches)
    yield "# The call above has the plain size. This one has the size that fails."
    yield from _call_lines(run, check.needs if check else ())
    yield from check.script(run, mismatches) if check else assertions(run, run.reference, mismatches)
