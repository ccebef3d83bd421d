"""The same sample with other values."""

from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated
from opgate.catalog.generate.base import holding, is_valid


def redrawn(case: Case) -> Case | None:
    """Return a case whose drawn inputs are drawn again, or None if those are not valid for its op."""
    inputs = []
    for spec, values in zip(case.sample.inputs, case.values, strict=True):
        may_be_reversed = spec.values is not None and case.op.pointwise
        inputs.append(holding(spec, np.flip(values)) if may_be_reversed else spec)
    # As a generated sample, it may meet a kink or a tie.
    sample = replace(case.sample, inputs=tuple(inputs), seed=1, generated=case.sample.generated or Generated.LAYOUT)
    other = replace(case, sample=sample)
    return other if case.op.domain is not None and is_valid(other) else None
