"""An op that writes a part of an input, as to a cache, leaves the other elements exactly as they were."""

from collections.abc import Iterator, Sequence

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import well_formed
from opgate.engine.script import array_literal, output_values
from opgate.engine.tensors import spelt
from opgate.engine.tolerance import is_close


class Untouched(Check):
    """No tolerance applies to an element that the reference passes through."""

    def applies(self, run: Run) -> bool:
        return any(output.untouched is not None and output.untouched.any() for output in run.reference.outputs)

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        for position, actual in well_formed(run.reference, run.observation.outputs):
            expected = run.reference.outputs[position]
            if expected.untouched is None:
                continue
            changed = np.flatnonzero(expected.untouched & ~is_close(actual, expected.values, np.zeros(())))
            if changed.size:
                first = int(changed[0])
                place = [int(index) for index in np.unravel_index(first, actual.shape)]
                message = (
                    f"{expected.label}: {changed.size} elements that must stay have changed; the first, at {place}, "
                    f"was {spelt(expected.values.flat[first])} and is {spelt(actual.flat[first])}"
                )
                yield Mismatch(f"{expected.label}: wrote elsewhere", message, output=position, element=first)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        for mismatch in mismatches:
            if mismatch.output is None:
                continue
            expected = run.reference.outputs[mismatch.output]
            if expected.untouched is not None and expected.untouched.flat[mismatch.element]:
                was = array_literal(expected.values.ravel()[mismatch.element :][:1])
                yield f"kept = np.ravel({output_values(mismatch.output, expected)})[{mismatch.element} :][:1]"
                message = f'f"element {mismatch.element} of result {mismatch.output} must stay, and is now {{kept}}"'
                yield f"assert np.array_equal(kept, {was}, equal_nan=True), {message}"
