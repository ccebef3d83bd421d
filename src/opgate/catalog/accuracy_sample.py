"""The one sample of an op that has enough elements to show a small bias."""

from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.enlarge import enlarged
from opgate.catalog.generate.base import is_valid
from opgate.engine.checks.accuracy import JUDGED
from opgate.engine.rounding import MIN_FOR_RATIO
from opgate.engine.tensors import Tensor

ELEMENTS = 2048


def for_accuracy(first: Case) -> Case | None:
    """Return an op's first sample in a larger size, if the op rounds to 16 bits and the sample can grow."""
    op = first.op
    if first.dtype not in JUDGED or op.domain is None or op.verify or op.pattern or first.sample.is_edge:
        return None
    if not is_valid(first) or not any(_needs_rounding(output) for output in first.expected):
        return None
    large = enlarged(first, ELEMENTS)
    if large.shapes == first.shapes or not (op.pointwise or _keeps_listed_inputs(first, large)):
        return None
    large = replace(large, sample=replace(large.sample, name=f"{first.sample.name}+accuracy"))
    has_enough = is_valid(large) and any(output.values.size >= MIN_FOR_RATIO for output in large.expected)
    return large if has_enough else None


def _keeps_listed_inputs(first: Case, large: Case) -> bool:
    """Return whether only drawn inputs have grown. Listed values, such as offsets, may have an order to keep."""
    pairs = zip(first.sample.inputs, large.sample.inputs, strict=True)
    return all(grown is spec or (spec.values is None and not spec.distinct) for spec, grown in pairs)


def _needs_rounding(output: Tensor) -> bool:
    if output.dtype not in JUDGED:
        return False
    return not np.array_equal(Tensor.rounded(output.values, output.dtype).values, output.values, equal_nan=True)
