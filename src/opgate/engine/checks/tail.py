"""Equal inputs give equal results in a kernel's vector loop and in its tail, whichever answer the kernel chooses."""

from collections.abc import Iterator, Sequence

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import positions_to_check, well_formed
from opgate.engine.script import output_values, tolerance_literal
from opgate.engine.tensors import spelt
from opgate.engine.tolerance import error_size, finite_magnitude, is_close, with_mean


class Tail(Check):
    """For a generated sample whose last elements repeat its first."""

    def applies(self, run: Run) -> bool:
        return run.reference.tail > 0

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        reference = run.reference
        count = reference.tail
        for position, actual in well_formed(reference, run.observation.outputs):
            expected = reference.outputs[position]
            body, tail = actual.ravel()[:count], actual.ravel()[-count:]
            allowed = reference.allowed(position).ravel()[:count]
            allowed = allowed + reference.tolerance.relative(expected.dtype) * finite_magnitude(body)
            uneven = ~is_close(tail, body, 2 * allowed)
            if uneven.any():
                first, last = (", ".join(map(spelt, values)) for values in (body, tail))
                message = (
                    f"{expected.label}: the same inputs give [{first}] in the vector's body and [{last}] in its tail"
                )
                error = error_size(tail, body, with_mean(body), uneven)
                yield Mismatch(f"{expected.label}: wrong value", message, error, position)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        reference = run.reference
        for position in positions_to_check(run, mismatches):
            dtype = reference.outputs[position].dtype
            ends = f"actual[-{reference.tail}:], actual[:{reference.tail}]"
            absolute = tolerance_literal(2 * reference.allowed(position).ravel()[: reference.tail])
            options = f"rtol={2 * reference.tolerance.relative(dtype):.2g}, atol={absolute}, equal_nan=True"
            yield f"actual = np.ravel({output_values(position, reference.outputs[position])})"
            yield f'assert np.allclose({ends}, {options}), f"the same inputs give {{{ends}}}"'
