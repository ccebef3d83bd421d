"""What the checks share that make a call again, in runs of their own."""

import re
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import Form
from opgate.engine.checks.statistics import Statistics
from opgate.engine.checks.untouched import Untouched
from opgate.engine.checks.values import Values
from opgate.engine.errors import SkipCaseError
from opgate.engine.mode import Mode, Observation
from opgate.engine.reference import Reference
from opgate.engine.results import raised
from opgate.engine.tensors import Array, Tensor, as_real
from opgate.engine.tolerance import Allowance, with_mean

OUTPUT_CHECKS: Sequence[Check] = (Form(), Untouched(), Values(), Statistics())
_REFUSAL = re.compile(r"contiguous|stride|align|layout|memory.format|overlap|memory location", re.IGNORECASE)


def right_outputs(run: Run, mode: Mode) -> Sequence[Tensor]:
    """Return the outputs of the plain call in one mode. Skip the case if they are wrong."""
    try:
        outputs = run.observe(mode).outputs
    except Exception as error:
        raise SkipCaseError(f"the call raises {type(error).__name__}, which its own case reports") from None
    if first_wrong(run, run.reference, outputs):
        raise SkipCaseError("the call differs from the reference, which its own case reports")
    return outputs


def first_wrong(run: Run, reference: Reference, outputs: Sequence[Tensor]) -> Mismatch | None:
    """Return the first thing that is wrong with the outputs of any run."""
    other = Run(run.case, reference, lambda _: Observation(outputs))
    for check in OUTPUT_CHECKS:
        for mismatch in check.mismatches(other) if check.applies(other) else ():
            return mismatch
    return None


def wrong_again(run: Run, reference: Reference, arrays: Sequence[Array], right: Sequence[Tensor]) -> Mismatch | None:
    """Do as `first_wrong` does, and save the work if some arrays have the bits of outputs that are known as right."""
    outputs = as_tensors(arrays)
    return None if are_identical(outputs, right) else first_wrong(run, reference, outputs)


def are_identical(left: Sequence[Tensor], right: Sequence[Tensor]) -> bool:
    """Return whether two runs gave the same bits."""
    return [_identity(tensor) for tensor in left] == [_identity(tensor) for tensor in right]


def _identity(tensor: Tensor) -> tuple[Any, ...]:
    return tensor.dtype, tensor.values.shape, tensor.values.tobytes()


def agreeing_with(run: Run, outputs: Sequence[Tensor]) -> Reference:
    """Return a reference that is another run of the kernel. It can show a fault, and proves nothing.

    Both runs may be off, so the tolerance is that of the case's own outputs and these together.
    """
    reference = run.reference
    expectations = []
    for expected, output in zip(reference.outputs, outputs, strict=True):
        values = as_real(output).values
        own_scale = float(np.max(expected.allowance(None).magnitude, initial=0))
        may_tie = not expected.dtype.is_float and not run.case.call.traits.pointwise
        is_free = np.full(values.shape, may_tie or not expected.is_comparable)
        allowance = Allowance(with_mean(values) + own_scale, free=is_free)
        expectations.append(replace(expected, values=values, allowance=allowance.of_part, untouched=None))
    return Reference(expectations, reference.tolerance)


def on_another_path(reference: Reference) -> Reference:
    """Return the reference for a run in another layout, which may take other code and round at other steps."""
    return replace(reference, tolerance=replace(reference.tolerance, slack=2 * reference.tolerance.slack))


def unless_refused(error: Exception) -> Iterator[Mismatch]:
    """Yield the mismatch for the exception that is being handled. A clear refusal of a layout is no wrong answer."""
    statement = traceback.extract_tb(error.__traceback__)[-1].line if isinstance(error, AssertionError) else ""
    if not _REFUSAL.search(f"{error} {statement}"):
        yield Mismatch(f"raises {type(error).__name__}", raised("", error).message)


def assertions(run: Run, reference: Reference, mismatches: Sequence[Mismatch]) -> Iterator[str]:
    """Yield the lines that hold `got` against a reference."""
    other = replace(run, reference=reference)
    for check in OUTPUT_CHECKS:
        if check.applies(other):
            yield from check.script(other, mismatches)


def as_tensors(arrays: Sequence[Array]) -> list[Tensor]:
    """Return the outputs that some steps have downloaded."""
    return [Tensor.from_framework(array) for array in arrays]


def may_reuse_inputs(run: Run) -> bool:
    """Return whether a call's input tensors can serve another call. An in-place op may change even their shapes."""
    return not run.observation.in_place and not run.case.call.traits.writes


def arrays_given(run: Run) -> list[Array]:
    """Return fresh arrays of all that a case's call is given."""
    return [operand.storage() for operand in run.case.call.given]
