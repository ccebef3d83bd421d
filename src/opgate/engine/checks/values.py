"""Each element of each output is within the tolerance of the reference."""

from collections.abc import Iterator, Sequence

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import positions_to_check, well_formed
from opgate.engine.reference import Reference
from opgate.engine.script import array_literal, keeps_arrays_aside, output_values, tolerance_literal
from opgate.engine.tensors import CHUNK, Array, Part, cut, parts_of, spelt
from opgate.engine.tolerance import distance, error_size
from opgate.model.comments import comment

MAX_WHOLE = 256
WINDOW = 16
"""Of an output with more than `MAX_WHOLE` elements, a script checks so many around a wrong one."""


class Values(Check):
    """A large output is compared piece by piece."""

    is_in_every_script = True

    def applies(self, run: Run) -> bool:
        return run.reference.verify is None

    def is_conclusive(self, run: Run) -> bool:
        return any(expected.is_comparable for expected in run.reference.outputs)

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        for position, actual in well_formed(run.reference, run.observation.outputs):
            mismatch = wrong_values(run.reference, position, actual)
            if mismatch:
                yield mismatch

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        elements = {mismatch.output: mismatch.element for mismatch in mismatches}
        for position in positions_to_check(run, mismatches):
            expected = run.reference.outputs[position]
            yield f"actual = {output_values(position, expected)}"
            part = None
            if expected.values.size > (CHUNK if keeps_arrays_aside() else MAX_WHOLE):
                start = min(elements.get(position, 0), expected.values.size - WINDOW)
                part = slice(start, start + WINDOW)
                yield f"assert actual.shape == {expected.values.shape}, actual.shape"
                yield f"actual = actual.ravel()[{part.start}:{part.stop}]"
            yield f"expected = {array_literal(cut(expected.values, part))}  {comment(expected.label)}"
            right = " | ".join(_ways_to_be_right(run.reference, position, part))
            message = f'f"result {position} is wrong: got {{actual}}, expected {{expected}}"'
            yield f"assert actual.shape == expected.shape and ({right}).all(), {message}"


def wrong_values(reference: Reference, position: int, actual: Array) -> Mismatch | None:
    """Return the mismatch of the worst piece of an output, if any piece is wrong."""
    found = (_in_part(reference, position, actual, part) for part in parts_of(actual))
    return max(filter(None, found), key=lambda mismatch: mismatch.error or 0, default=None)


def _in_part(reference: Reference, position: int, whole: Array, part: Part) -> Mismatch | None:
    actual = cut(whole, part)
    wrong = reference.wrong(position, actual, part)
    if not wrong.any():
        return None
    expected = reference.outputs[position]
    right = cut(expected.values, part)
    allowed = reference.allowed(position, part)
    with np.errstate(all="ignore"):
        excess = np.where(wrong, np.nan_to_num(distance(actual, right) - allowed, nan=np.inf), -1)
    worst = np.unravel_index(excess.argmax(), actual.shape)
    element = (part.start if part else 0) + int(excess.argmax())
    place = [int(index) for index in np.unravel_index(element, whole.shape)]
    cause = ""
    if reference.inputs and all(values.shape == whole.shape for values in reference.inputs):
        cause = f", for {' and '.join(spelt(values.flat[element]) for values in reference.inputs)}"
    message = (
        f"{expected.label}: {wrong.sum()} of {actual.size} elements are wrong; worst at {place}{cause}: "
        f"got {spelt(actual[worst])}, expected {spelt(right[worst])}, tolerance {allowed[worst]:.3g}"
    )
    if part:
        message += f" (in the elements {part.start} to {part.stop} of {whole.size})"
    error = error_size(actual, right, expected.allowance(part).magnitude, wrong)
    return Mismatch(f"{expected.label}: wrong value", message, error, position, element=element)


def _ways_to_be_right(reference: Reference, position: int, part: Part) -> Iterator[str]:
    expected = reference.outputs[position]
    allowed = reference.allowed(position, part)
    if allowed.any():
        yield f"np.isclose(actual, expected, rtol=0, atol={tolerance_literal(allowed)}, equal_nan=True)"
    else:
        yield "(actual == expected) | (actual != actual) & (expected != expected)"
    allowance = expected.allowance(part)
    if allowance.free is not None and allowance.free.any():
        yield array_literal(allowance.free)
    for other in allowance.others:
        if not np.array_equal(other, cut(expected.values, part), equal_nan=True):
            relative = reference.tolerance.relative(expected.dtype) if allowance.steps is None else 0
            yield f"np.isclose(actual, {array_literal(other)}, rtol={relative:.2g}, equal_nan=True)"
