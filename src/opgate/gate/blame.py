"""Decides whose fault each failed test is. That needs all results: a suspect is at fault only if its own tests fail.

A suspect that raised or crashed is at fault if its own tests fail in the same way. For wrong values, a fault at an edge
explains only that edge, and a slight error explains none that is far larger. A forward kernel's gross error explains
only the samples that it fails, and hides its gradient's faults on those.

On Paddle and on torch's CPU, a wrong kernel that calls another wrong kernel stays `held_up` until that one is fixed,
also under that one's waiver. On a torch device, only a wrong view or allocation hides its caller in that way.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from opgate.model import Cell, Failure, FailureKind, Result
from opgate.model.blame import GROSS_ERROR, MAX_GROWTH, culprits, is_about_gradient_only
from opgate.model.samples import class_of
from opgate.results.manifest import Manifest


class Holder(NamedTuple):
    """The kernel at fault in a test that aims at another."""

    cell: Cell
    session: str = ""
    test: str = ""
    """With `session`, a test of its own that shows the fault, if the run has one."""


class Blamed(NamedTuple):
    """A failed test. With no holders, the fault is that of the cell at which it aims."""

    result: Result
    manifest: Manifest
    holders: list[Holder]


class _Symptom(NamedTuple):
    """What two failures have in common if one explains the other."""

    cell: Cell
    failure: Failure | None
    """None for wrong values, which show in other outputs further on."""


class _Fault(NamedTuple):
    """The largest error that one symptom has on one class of input."""

    error: float
    test: str
    session: str


class Blame:
    """The failures of one run."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Result, Manifest]] = []
        self._faults: dict[_Symptom, dict[str, _Fault]] = defaultdict(dict)
        """By the class of an edge sample, or by an empty text for ordinary input."""
        self._failed_samples: set[tuple[Cell | None, str]] = set()
        """Of forward cases."""

    def waits(self, result: Result, manifest: Manifest) -> bool:
        """Take a failed test. Return whether another kernel may be at fault, so that it comes back from `settle`."""
        if not result.evidence.gradient_of:
            self._failed_samples.add((result.aim, result.evidence.sample))
        if result.aim and (culprits(result) or result.evidence.suspects):
            self._waiting.append((result, manifest))
            return True
        self._add_own_fault(result, manifest)
        return False

    def settle(self) -> Iterator[Blamed]:
        """Yield the tests that have waited: first those whose own cells are at fault, and then the others."""
        held = []
        for result, manifest in sorted(self._waiting, key=_callers_last):
            is_known = result.aim and self._holder(result.aim, result)
            found = [] if is_known else [cell for cell in result.evidence.suspects if self._holder(cell, result)]
            cells = found[:1] or culprits(result)
            for cell in cells:
                self._faults[_symptom(cell, result)].setdefault(_input_of(result), _Fault(_error(result), "", ""))
            if cells:
                held.append((result, manifest, cells))
            else:
                self._add_own_fault(result, manifest)
                yield Blamed(result, manifest, [])
        for result, manifest, cells in held:
            yield Blamed(result, manifest, [self._holder(cell, result) or Holder(cell) for cell in cells])

    def _add_own_fault(self, result: Result, manifest: Manifest) -> None:
        if result.aim is None or is_about_gradient_only(result):
            return
        faults = self._faults[_symptom(result.aim, result)]
        fault = _Fault(_error(result), result.test, manifest.spec.session)
        known = faults.get(_input_of(result))
        if known is None or not known.test or (-fault.error, fault.test) < (-known.error, known.test):
            faults[_input_of(result)] = fault

    def _holder(self, cell: Cell, result: Result) -> Holder | None:
        """Return a cell as a holder, if a known fault of it explains a failure. One at an edge explains only that."""
        faults = self._faults.get(_symptom(cell, result), {})
        explaining = []
        for fault in filter(None, (faults.get(""), faults.get(_input_of(result)))):
            if 0 < fault.error < GROSS_ERROR:  # it may be within the tolerance of its other tests
                explains = _error(result) <= MAX_GROWTH * fault.error
            else:
                explains = not (fault.test and self._is_sound_forward(cell, result))
            if explains:
                explaining.append(Holder(cell, fault.session, fault.test))
        return max(explaining, key=lambda holder: bool(holder.test), default=None)

    def _is_sound_forward(self, cell: Cell, result: Result) -> bool:
        """Return whether a cell is a gradient's forward kernel, and has not failed on the gradient's sample."""
        is_forward = cell.op == result.evidence.gradient_of and cell != result.aim
        return is_forward and (cell, result.evidence.sample) not in self._failed_samples


def _callers_last(waiting: tuple[Result, Manifest]) -> tuple[bool, bool, int, str]:
    """Order tests so that a kernel's own come before those of its callers, which have it as one more suspect."""
    result, _ = waiting
    return result.evidence.edge, bool(result.evidence.gradient_of), len(result.evidence.suspects), result.test


def _symptom(cell: Cell, result: Result) -> _Symptom:
    failure = result.fault
    return _Symptom(cell, None if failure and failure.kind is FailureKind.MISMATCH else failure)


def _input_of(result: Result) -> str:
    return class_of(result.evidence.sample) if result.evidence.edge else ""


def _error(result: Result) -> float:
    return max(result.errors.values(), default=0)
