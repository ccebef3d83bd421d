"""Values that need all the digits of their dtype, so that a kernel which goes through a narrower one fails."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from opgate.catalog.case import Case
from opgate.catalog.entry import Generated
from opgate.catalog.generate.base import as_drawn, bounds_of, derived, domain_of, holding, is_valid, within
from opgate.engine.tensors import BITS, Array
from opgate.model import DType

HIGH_BIT = {DType.INT64: 2**56, DType.INT32: 2**26}
"""A float of the same width then loses the low bits, and an integer of half the width loses this one."""
WIDE_FLOATS = (DType.FP64, DType.FP32)


def wide_integers(base: Case) -> Iterator[Case]:
    """Yield a forward case in which most values are far larger. Some that meet are both large, and some are not."""
    if base.dtype not in HIGH_BIT:
        return
    inputs = as_drawn(base)
    changed = 0
    for position, values in enumerate(base.values):
        bounds = bounds_of(base, position)
        if not bounds or base.inputs[position].dtype is not base.dtype:
            continue
        is_large = (np.arange(values.size).reshape(values.shape) + changed) % 3 != 1
        wide = np.asarray(values + is_large * np.where(values < 0, -1, 1) * HIGH_BIT[base.dtype])
        if within(wide, bounds):
            inputs[position] = holding(inputs[position], wide)
            changed += 1
        if not base.op.pointwise and domain_of(base).accuracy != "exact":  # a sum of products would overflow
            break
    # A reference that gives floats would lose the same digits.
    if changed and all(output.dtype.kind != "f" for output in base.reference(*base.values)):
        yield replace(base, sample=derived(base, "wide_integers", Generated.VALUES, inputs).forward_only())


def close_values(base: Case) -> Iterator[Case]:
    """Yield a forward case whose values keep their order, and differ in their last digits.

    It is for an op that only compares, such as `less`, `argmax` or `unique`. The reference shows whether the op is one.
    """
    positions = [position for position, spec in enumerate(base.sample.inputs) if spec.dtype is None]
    if base.dtype not in (*HIGH_BIT, *WIDE_FLOATS) or not positions:
        return
    if all(output.dtype.is_float for output in base.expected):
        return
    old = np.unique(np.concatenate([base.values[position] for position in positions], axis=None))
    if not np.isfinite(old).all():
        return
    new = _in_order(old.size, base.dtype)

    def moved(values: Array) -> Array:
        return np.asarray(new[np.searchsorted(old, values)])

    inputs = as_drawn(base)
    for position in positions:
        bounds = bounds_of(base, position)
        if bounds and not within(new, bounds):
            return
        inputs[position] = holding(inputs[position], moved(base.values[position]))
    # No rounding of the inputs may excuse another answer.
    exact = replace(base.op, domain=replace(domain_of(base), accuracy="exact"))
    case = replace(base, op=exact, sample=derived(base, "close_values", Generated.LAYOUT, inputs).forward_only())
    if not is_valid(case):
        return
    decides = False
    for before, after in zip(base.expected, case.expected, strict=True):
        if not before.dtype.is_float and np.array_equal(before.values, after.values):
            decides |= np.unique(before.values).size > 1
        elif not np.isin(before.values, old).all() or not np.array_equal(moved(before.values), after.values):
            return
    if decides:
        yield case


def _in_order(count: int, dtype: DType) -> Array:
    """Return rising numbers. A narrower float ties the neighbours among them, and a narrower integer disorders them."""
    ranks = np.arange(count)
    if dtype.is_float:
        return np.asarray(1 + ranks * 2.0 ** (1 - BITS[dtype]))
    high = np.iinfo(dtype.value).max // 2 + 1
    return np.asarray(np.where(ranks < count // 2, ranks + count - high, ranks + high))
