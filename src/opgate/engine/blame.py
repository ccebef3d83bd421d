"""Finds out whether a failed case is the fault of another kernel, or of the way to and from the device.

The copies are at fault if a call with no op changes the case's tensors or raises the same error, or if a strided output
is right in its buffer and wrong once downloaded. They are `_copy_from` or `copy` on torch, and `memcpy` on Paddle. An
error in another mode than `eager` is that of `mode:NAME`. A copy's fault is filed under the case's dtype, whichever
tensor it spoils. A copy that crashes on only some tensors is charged to the kernel under test, unless the copy's own
cases crash too.
"""

from __future__ import annotations

import contextlib
import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from opgate.engine.call import MAIN, Layout, Operand
from opgate.engine.case import Case, Mismatch, Run
from opgate.engine.checks.again import are_identical
from opgate.engine.checks.form import wrong_forms
from opgate.engine.mode import Mode
from opgate.engine.reference import Reference
from opgate.engine.tensors import Array, Tensor
from opgate.engine.witness import Route, Sighting, Witness, can_corrupt, cells_by
from opgate.model import Cell, Evidence
from opgate.model.blame import GROSS_ERROR, MAX_GROWTH, with_blame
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

    def for_mismatch(
        self, run: Run, mismatches: Sequence[Mismatch], evidence: Evidence, seen: Collection[Sighting]
    ) -> Evidence:
        """Return evidence that blames the copies, or else suspects the other kernels that went into the results."""
        case = run.case
        self._note_failure(case)
        if self._copies(case) and self._copies_explain(run, mismatches):
            return replace(evidence, culprits=self._copies(case))
        suspects = set()
        for call in seen:
            is_other = call.cell.backend == case.target.backend and call.cell.op != case.target.op
            if is_other and call.route is Route.NATIVE and not self._is_unused_forward(run, call):
                suspects.add(call.cell)
        cleared = self._not_the_cause(run, {cell.op for cell in suspects})
        return replace(evidence, suspects=tuple(sorted(cell for cell in suspects if cell.op not in cleared)))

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
        if case.call.is_function:  # it answers for what it gives to the framework's ops
            frames = ()
        evidence = with_blame(evidence, target, frames, may_have_misled)
        is_in_target = any(frame.cell.op == target.op for frame in frames)
        if evidence.culprits or not self._copies(case):
            return evidence
        indices_and_masks = [operand for operand in case.call.given if operand.block.values.dtype.kind in "ib"]
        if indices_and_masks and self._change_on_trip(case, indices_and_masks):
            return replace(evidence, culprits=self._copies(case), suspects=())
        if is_in_target:
            return evidence
        mode = self._mode(EAGER) if case.form else case.mode
        try:
            self._without_op(case, mode, _tensors_of(case, reference), case.call.layout)
        except Exception as again:
            if _identity(again) == _identity(error):
                set_up = self._copies(case) if mode.name == EAGER else (target._replace(op=f"mode:{mode.name}"),)
                return replace(evidence, culprits=evidence.suspects[:1] or set_up, suspects=())
        if self._is_right_on_device(case, reference):
            return replace(evidence, culprits=self._copies(case), suspects=())
        return evidence

    def _not_the_cause(self, run: Run, helpers: Collection[str]) -> Collection[str]:
        """Return the helpers without which a case is still wrong. Their own faults must not hide that of the case."""
        case = run.case
        # What a forward kernel saves for its gradient may be in the device's own format.
        ops = [op for op in helpers if op != case.evidence.gradient_of]
        if not ops:
            return ()
        try:
            outputs, replaced = case.mode.prepare(case.call).invoke_with_host_doing(ops)
        except Exception:
            return ()
        finally:
            if self._witness:
                self._witness.look()
        if not replaced or any(wrong_forms(run.reference, outputs)):
            return ()
        return () if run.reference.accepts(run.reference.last_parts(outputs)) else replaced

    def _copies_explain(self, run: Run, mismatches: Sequence[Mismatch]) -> bool:
        """Return whether the copies are wrong enough to cause some mismatches."""
        sent = _tensors_of(run.case, run.reference)
        change = self._change_on_trip(run.case, sent)
        if not change:
            are_of_outputs = all(mismatch.output is not None for mismatch in mismatches)
            return are_of_outputs and self._is_right_on_device(run.case, run.reference)
        blocks = [operand.block.values for operand in sent]
        magnitude = max(float(np.abs(block[np.isfinite(block)]).max(initial=0)) for block in blocks)
        error = max(mismatch.error or 0 for mismatch in mismatches)
        return change >= GROSS_ERROR or error <= MAX_GROWTH * change * magnitude

    def _change_on_trip(self, case: Case, sent: Sequence[Operand]) -> float:
        """Return the largest relative change of an element on a trip to the device and back."""
        try:
            received = self._without_op(case, self._mode(EAGER), sent, Layout.CONTIGUOUS)
        except Exception:
            return 0
        pairs = zip(sent, received, strict=False)
        return max((_relative_change(operand.values(), tensor.values) for operand, tensor in pairs), default=0)

    def _is_right_on_device(self, case: Case, reference: Reference) -> bool:
        """Return whether a case's outputs are right, and only their download is at fault."""
        try:
            outputs = case.mode.prepare(case.call).outputs_past_faulty_download()
        except Exception:
            return False
        finally:
            if self._witness:
                self._witness.look()
        if outputs is None or any(wrong_forms(reference, outputs)):
            return False
        return reference.accepts(reference.last_parts(outputs))

    def _is_unused_forward(self, run: Run, call: Sighting) -> bool:
        """Return whether a call is the forward one, and the gradient stays the same when its output is corrupted.

        Both kernels often have the same mistake, and each must then be mended.
        """
        case = run.case
        witness = self._witness
        if case.follows and case.form:  # the forward call was as in the plain case, which has passed
            return call.cell.op == case.evidence.gradient_of
        # Of several outputs, one may hold indices, which it is not safe to change.
        is_plain_forward = call.cell.op == case.evidence.gradient_of and call.outputs is None
        if not (is_plain_forward and witness and can_corrupt(witness)):
            return False
        witness.changed()
        try:
            for corruption in (Corruption.ZEROS, Corruption.SCALED):
                witness.corrupt_output(call.cell, Output(0, call.kernel), corruption)
                again = case.mode.prepare(case.call).invoke().outputs
                if not witness.changed() or not are_identical(run.observation.outputs, again):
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
            is_function=False,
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


def _relative_change(sent: Array, received: Array) -> float:
    """Return the largest relative change of an element. That of a NaN, an infinity, a zero or an integer is 1."""
    sent, received = sent.ravel(), received.ravel()
    if np.array_equal(sent, received, equal_nan=True):
        return 0
    if sent.shape != received.shape or sent.dtype.kind in "ib":
        return 1
    is_changed = (sent != received) & ~(np.isnan(sent) & np.isnan(received))
    with np.errstate(all="ignore"):
        changes = np.abs((received - sent) / sent)[is_changed]
    return float(np.nan_to_num(changes, nan=1, posinf=1).max())


def _identity(error: Exception) -> tuple[object, ...]:
    """Return an exception's text and place. A device that stays broken after a fault raises it in another place."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return type(error), str(error), place.filename, place.lineno
