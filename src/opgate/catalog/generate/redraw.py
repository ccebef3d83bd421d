"""The same sample with other values."""

from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Input
from opgate.catalog.generate.base import holding, is_valid


def redrawn(case: Case) -> Case | None:
    """Return a case with other values, or None if none are found that are valid for its op."""
    drawn_again = []
    halved = []
    for spec, values in zip(case.sample.inputs, case.values, strict=True):
        may_be_reversed = spec.values is not None and case.op.pointwise
        drawn_again.append(holding(spec, np.flip(values)) if may_be_reversed else spec)
        # Halving keeps what fixed values are chosen for: their order, ties and signs, and a matrix's structure.
        halved.append(holding(spec, values / 2) if (spec.dtype or case.dtype).is_float else spec)
    for inputs in (drawn_again, halved):
        other = _with_inputs(case, inputs)
        is_same = all(map(np.array_equal, case.values, other.values))
        if not is_same and is_valid(other):
            return other
    return None


def _with_inputs(case: Case, inputs: list[Input]) -> Case:
    # As a generated sample, it may meet a kink or a tie.
    sample = replace(case.sample, inputs=tuple(inputs), seed=1, generated=case.sample.generated or Generated.LAYOUT)
    return replace(case, sample=sample)
