"""Finds out whether a failed case is the fault of another kernel, or of the way to and from the device."""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from opgate.engine.call import MAIN, Layout, Operand
from opgate.engine.case import Case, Run
from opgate.engine.mode import Mode
from opgate.engine.reference import Reference
from opgate.engine.tensors import Array, Tensor
from opgate.engine.witness import Route, Sighting, Witness, can_corrupt, cells_by
from opgate.model import Cell, Evidence
from opgate.model.blame import with_blame
from opgate.model.proof import Corruption, Output

EAGER = "eager"


class Blamer:
    """Looks into the failures of one job. `copy_kernel` is the op that stands for the copies to and from the device."""

    def __init__(self, witness: Witness | None, copy_kernel: str, mode: Callable[[str], Mode]) -> None:
        self._witness = witness
        self._copy_kernel = copy_kernel
        self._mode = mode
        self._failed_samples: set[tuple[Cell, str]] = set()

    def begin(self, case: Case) -> Evidence:
        """Forget the last exception. Return what is known of a case if it crashes outside any kernel."""
        if self._witness:
            self._witness.stopped_in(None, case.target)
        return replace(case.evidence, suspects=self._copies(case))

    def try_copies(self, case: Case, on_start: Callable[[Evidence], None]) -> None:
        """Send a case's inputs to the device and back. Do this first: after a crash, it is too late to try."""
        if self._copies(case):
            on_start(replace(case.evidence, culprits=self._copies(case)))
            with contextlib.suppress(Exception):  # the case will raise it again
                self._without_op(case, self._mode(EAGER), case.call.operands, Layout.CONTIGUOUS)

    def for_mismatch(self, run: Run, evidence: Evidence, seen: Collection[Sighting]) -> Evidence:
        """Return evidence that blames the copies, or else suspects the other kernels that went into the results."""
        case = run.case
        self._note_failure(case)
        if self._copies(case) and self._copies_are_wrong(run):
            return replace(evidence, culprits=self._copies(case))
        suspects = set()
        for call in seen:
            is_other = call.cell.backend == case.target.backend and call.cell.op != case.target.op
            if is_other and call.route is Route.NATIVE and not self._is_unused_forward(run, call):
                suspects.add(call.cell)
        return replace(evidence, suspects=tuple(sorted(suspects)))

    def for_error(
        self, case: Case, reference: Reference, evidence: Evidence, error: Exception, seen: Collection[Sighting]
    ) -> Evidence:
        """Return evidence that names the kernels which raised, or the set-up if it raises the same with no op."""
        target = case.target
        may_have_misled = target in cells_by(seen, Route.NATIVE)
        if case.evidence.gradient_of == target.op:  # the sample's forward case has checked what the kernel gave
            may_have_misled = (target, evidence.sample) in self._failed_samples
        self._note_failure(case)
        frames = self._witness.stopped_in(error, target) if self._witness else ()
        evidence = with_blame(evidence, target, frames, may_have_misled)
        is_in_target = any(frame.cell.op == target.op for frame in frames)
        if is_in_target or evidence.culprits or not self._copies(case):
            return evidence
        mode = self._mode(EAGER) if case.form else case.mode
        try:
            self._without_op(case, mode, _tensors_of(case, reference), case.call.layout)
        except Exception as again:
            if _identity(again) == _identity(error):
                set_up = self._copies(case) if mode.name == EAGER else (target._replace(op=f"mode:{mode.name}"),)
                return replace(evidence, culprits=evidence.suspects[:1] or set_up, suspects=())
        return evidence

    def _copies_are_wrong(self, run: Run) -> bool:
        """Return whether a case's tensors change on a trip to the device and back."""
        try:
            sent = _tensors_of(run.case, run.reference)
            received = self._without_op(run.case, self._mode(EAGER), sent, Layout.CONTIGUOUS)
        except Exception:
            return False
        return not _are_equal([operand.values() for operand in sent], received)

    def _is_unused_forward(self, run: Run, call: Sighting) -> bool:
        """Return whether a call is the forward one, and the gradient stays the same when its output is corrupted.

        Both kernels often have the same mistake, and each must then be mended.
        """
        case = run.case
        witness = self._witness
        # Of several outputs, one may hold indices, which it is not safe to change.
        is_plain_forward = call.cell.op == case.evidence.gradient_of and call.outputs is None
        if not (is_plain_forward and witness and can_corrupt(witness)):
            return False
        outputs = [output.values for output in run.observation.outputs]
        witness.changed()
        try:
            for corruption in (Corruption.ZEROS, Corruption.SCALED):
                witness.corrupt_output(call.cell, Output(0, call.kernel), corruption)
                again = case.mode.prepare(case.call).invoke().outputs
                if not witness.changed() or not _are_equal(outputs, again):
                    return False
            return True
        except Exception:
            return False
        finally:
            witness.stop_corrupting()
            witness.look()

    def _copies(self, case: Case) -> tuple[Cell, ...]:
        """Return the cell of the copies, unless there is none, or it is the one under test."""
        if self._copy_kernel in ("", case.target.op):
            return ()
        return (case.target._replace(op=self._copy_kernel),)

    def _note_failure(self, case: Case) -> None:
        if not case.call.wanted:
            self._failed_samples.add((case.target, case.evidence.sample))

    def _without_op(self, case: Case, mode: Mode, operands: Sequence[Operand], layout: Layout) -> Sequence[Tensor]:
        """Send tensors through a mode in a call that only returns them."""
        call = replace(
            case.call,
            bindings=dict.fromkeys([MAIN, *case.call.bindings], lambda _, *inputs: list(inputs)),
            shapes=[operand.shape for operand in operands],
            draw_operands=lambda: operands,
            layout=layout,
            wanted=(),
            form="",
        )
        try:
            return mode.prepare(call).invoke().outputs
        finally:
            if self._witness:
                self._witness.look()


def _tensors_of(case: Case, reference: Reference) -> list[Operand]:
    """Return all that goes to the device in a case, and all that should come back."""
    outputs = [Operand.of(Tensor.rounded(output.values, output.dtype)) for output in reference.outputs]
    return [*case.call.given, *outputs]


def _are_equal(arrays: Sequence[Array], tensors: Sequence[Tensor]) -> bool:
    pairs = zip(arrays, tensors, strict=False)
    return all(np.array_equal(array.ravel(), tensor.values.ravel(), equal_nan=True) for array, tensor in pairs)


def _identity(error: Exception) -> tuple[object, ...]:
    """Return an exception's text and place. A device that stays broken after a fault raises it in another place."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return type(error), str(error), place.filename, place.lineno
