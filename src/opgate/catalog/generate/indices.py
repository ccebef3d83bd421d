"""Indices that count from the end of their axis."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated, Sample
from opgate.catalog.generate.base import as_drawn, derived, domain_of, holding, is_valid
from opgate.model import DType


def from_the_end(base: Case, framework: str) -> Iterator[Sample]:
    """Yield a sample for each input of indices, with every other index negative.

    The length of the indexed axis is the size that leaves the reference's result as it was.
    """
    if framework not in domain_of(base).negative_indices:
        return
    given = as_drawn(base)
    sizes = sorted({size for values in base.values for size in values.shape})
    for position, spec in enumerate(given):
        if spec.dtype not in (DType.INT64, DType.INT32):
            continue
        indices = base.values[position]
        every_other = np.arange(indices.size).reshape(indices.shape) % 2 == 0
        for size in sizes:
            negative = holding(spec, indices - size * every_other)
            inputs = [*given[:position], negative, *given[position + 1 :]]
            sample = derived(base, f"negative_index{position}", Generated.LAYOUT, inputs)
            if size > indices.max(initial=0) and _gives_the_same(base, replace(base, sample=sample)):
                yield sample
                break


def _gives_the_same(base: Case, case: Case) -> bool:
    if not is_valid(case):
        return False
    return all(np.array_equal(old.values, new.values) for old, new in zip(base.expected, case.expected, strict=True))
