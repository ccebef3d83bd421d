"""The edge samples of a user's own op, which has no family to write them. `deep` has these and many more."""

from collections.abc import Iterator

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Sample
from opgate.catalog.generate import elementwise, values
from opgate.catalog.generate.base import bounds_of

CLASSES = ("zero", "tiny", "large", "offset", "nan", "infinite", "minus_infinite")
BELOW_ANY_START = 2.0**15
"""A running maximum often starts at 0 or at -10,000."""


def usual_classes(base: Case) -> Iterator[Sample]:
    """Yield those of `deep`'s samples that every kernel meets sooner or later."""
    if base.op.pointwise:
        samples, suffix = elementwise.samples(base), "_wide"
    else:
        samples, suffix = values.samples(base), ""
    names = {f"{base.sample.name}+{name}{suffix}" for name in CLASSES}
    return (sample for sample in samples if sample.name in names)


def of_one_sign(base: Case) -> Iterator[Sample]:
    """Yield an input of zeros, which leaves nothing to divide by, and one that is far below zero."""
    varied = [position for position in range(len(base.inputs)) if bounds_of(base, position)]
    if base.op.pointwise or not varied or not base.inputs[varied[0]].dtype.is_float:
        return
    first = base.inputs[varied[0]]
    large = values.NARROW_FACTORS.get(first.dtype, {"large": BELOW_ANY_START})["large"]
    for name, numbers in (("zeros", np.zeros_like(first.values)), ("negative", -large * (1 + np.abs(first.values)))):
        for sample in values.with_values(base, name, varied[0], numbers):
            yield sample.forward_only()
