"""An output is not simply an input, left as it was. An optimiser's step may be far smaller than the tolerance."""

from collections.abc import Iterator, Sequence

import numpy as np

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import positions_to_check, well_formed
from opgate.engine.script import array_literal, output_values
from opgate.engine.tensors import BITS, Array, cut
from opgate.engine.tolerance import UNDERFLOW, error_size, with_mean

SHOWN = 8


class Updated(Check):
    """At an edge, as for a tiny input, the input itself may be a right answer."""

    def applies(self, run: Run) -> bool:
        return not run.case.evidence.edge and run.reference.verify is None

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        for position, actual in well_formed(run.reference, run.observation.outputs):
            expected = run.reference.outputs[position]
            for before in _starts(run, position):
                part = slice(0, before.size)
                if np.array_equal(cut(actual, part), before) and (must_move := _must_move(run, position, before)).any():
                    right = cut(expected.values, part)
                    error = error_size(before, right, with_mean(right), must_move)
                    message = f"{expected.label} is an input, left as it was"
                    yield Mismatch(f"{expected.label}: wrong value", message, error, position)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        for position in positions_to_check(run, mismatches):
            for before in _starts(run, position):
                elements = np.flatnonzero(_must_move(run, position, before))[:SHOWN]
                if elements.size:
                    values = output_values(position, run.reference.outputs[position])
                    moved = f"np.ravel({values})[{elements.tolist()}] != {array_literal(before[elements])}"
                    yield f'assert ({moved}).any(), "result {position} is an input, left as it was"'


def _starts(run: Run, position: int) -> Iterator[Array]:
    """Yield the first values of each float input that has an output's shape."""
    expected = run.reference.outputs[position]
    if expected.is_comparable and expected.dtype.is_float:
        for operand in run.case.call.operands:
            if operand.shape == expected.values.shape and operand.dtype.is_float:
                yield operand.block.values.ravel()


@np.errstate(all="ignore")
def _must_move(run: Run, position: int, before: Array) -> Array:
    """Return which elements must change by more than a few roundings. None must, unless most of them do."""
    expected = run.reference.outputs[position]
    right = cut(expected.values, slice(0, before.size))
    moves = np.abs(right - before) > np.abs(right) * 2.0 ** (3 - BITS[expected.dtype]) + UNDERFLOW[expected.dtype]
    return np.asarray(moves & (moves.sum() > before.size / 2))
