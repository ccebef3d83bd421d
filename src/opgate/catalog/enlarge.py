"""Grows a sample to the size at which a kernel's own work, and not the call, takes the time."""

import math
from collections.abc import Collection
from dataclasses import replace

from opgate.catalog.case import Case
from opgate.catalog.entry import shape_of
from opgate.catalog.generate.base import is_valid, reshaped

ELEMENTS = 1 << 18
"""The largest tensor gets about this many, or up to twice as many."""
MAX_WINDOW = 3
"""In a tensor of images or filters, so short an axis stays as it is."""


def enlarged(case: Case, elements: int = ELEMENTS) -> Case:
    """Return a case with all those sizes multiplied alike that its reference shows to be free."""
    shapes = [shape_of(spec) for spec in case.sample.inputs]
    windows = {size for shape in shapes if len(shape) >= 4 for size in shape[1:] if size <= MAX_WINDOW}
    free: set[int] = set()
    for size in sorted({size for shape in shapes for size in shape if size > 1} - windows, reverse=True):
        if is_valid(_scaled(case, free | {size}, 2)):
            free.add(size)
    if not free:
        return case
    factors = []
    doubled = _scaled(case, free, 2)
    for small, large in zip([*case.inputs, *case.expected], [*doubled.inputs, *doubled.expected], strict=False):
        if large.values.size > small.values.size > 0:
            free_axes = math.log2(large.values.size / small.values.size)
            factors.append((elements / small.values.size) ** (1 / free_axes))
    factor = max(math.ceil(min(factors, default=1)), 1)
    return _scaled(case, free, factor // 8 * 8 if factor > 16 else factor)  # models have round sizes


def _scaled(case: Case, sizes: Collection[int], factor: int) -> Case:
    inputs = []
    for spec in case.sample.inputs:
        shape = tuple(size * factor if size in sizes else size for size in shape_of(spec))
        inputs.append(spec if shape == shape_of(spec) else reshaped(spec, shape))
    return replace(case, sample=replace(case.sample, inputs=tuple(inputs)))
