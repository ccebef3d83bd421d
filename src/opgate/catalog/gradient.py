"""Reference gradients, by central differences over the float64 reference. No entry has to write its own."""

from collections.abc import Callable, Sequence

import numpy as np

from opgate.catalog.tensors import Array

STEP = 2.0**-20
"""Small enough to stay off the kinks of inputs rounded to fp16 or bf16. The error is then about 1e-9."""


def gradient(
    reference: Callable[..., list[Array]], inputs: Sequence[Array], n: int, weights: Sequence[Array], pointwise: bool
) -> Array:
    """The gradient of `sum(outputs * weights)` with respect to input `n`."""

    def change(step: Array | float) -> list[Array]:
        above = reference(*inputs[:n], inputs[n] + step, *inputs[n + 1 :])
        below = reference(*inputs[:n], inputs[n] - step, *inputs[n + 1 :])
        return [(a - b) * weight for a, b, weight in zip(above, below, weights, strict=True)]

    shape = inputs[n].shape
    if pointwise:
        return _sum_to(shape, np.asarray(sum(change(STEP)))) / (2 * STEP)
    result, step = np.zeros(shape), np.zeros(shape)
    for index in np.ndindex(shape):
        step[index] = STEP
        result[index] = sum(each.sum() for each in change(step))
        step[index] = 0
    return result / (2 * STEP)


def _sum_to(shape: tuple[int, ...], values: Array) -> Array:
    """Undo broadcasting."""
    values = values.sum(axis=tuple(range(values.ndim - len(shape))))
    return np.asarray(values.sum(axis=tuple(n for n, size in enumerate(shape) if size == 1), keepdims=True))
