"""Reference gradients, by central differences over the float64 reference. No entry has to write its own."""

from collections.abc import Callable, Sequence

import numpy as np

from opgate.catalog.tensors import Array

STEP = 2.0**-20
"""Small enough to stay off the kinks of inputs rounded to fp16 or bf16. The error is then about 1e-9."""


def gradient(
    reference: Callable[..., list[Array]], inputs: Sequence[Array], n: int, weights: Sequence[Array], pointwise: bool
) -> Array:
    """Return the gradient of `sum(outputs * weights)` with respect to input `n`."""

    def change(step: Array | float) -> list[Array]:
        above = reference(*inputs[:n], inputs[n] + step, *inputs[n + 1 :])
        below = reference(*inputs[:n], inputs[n] - step, *inputs[n + 1 :])
        return [(upper - lower) * weight for upper, lower, weight in zip(above, below, weights, strict=True)]

    shape = inputs[n].shape
    if pointwise:
        # No output element depends on two elements of the input, so all of them can move at once.
        total_change = np.asarray(sum(change(STEP)))
        return _sum_to(shape, total_change) / (2 * STEP)
    result = np.zeros(shape)
    step = np.zeros(shape)
    for index in np.ndindex(shape):
        step[index] = STEP
        result[index] = sum(difference.sum() for difference in change(step))
        step[index] = 0
    return result / (2 * STEP)


def _sum_to(shape: tuple[int, ...], values: Array) -> Array:
    """Undo broadcasting: sum `values` down to `shape`."""
    added_axes = tuple(range(values.ndim - len(shape)))
    values = values.sum(axis=added_axes)
    stretched_axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    return np.asarray(values.sum(axis=stretched_axes, keepdims=True))
