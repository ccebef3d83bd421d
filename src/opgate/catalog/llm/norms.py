"""RMS norm, alone and after the addition of a residual."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog.domain import Domain
from opgate.catalog.entry import Op, Sample, sample, tensor
from opgate.catalog.llm.shared import check_choice, entry, in_place_of
from opgate.catalog.ranges import ANY_SIZES
from opgate.engine.tensors import Array

EPSILON = 2.0**-10
"""Far from any default, so that a kernel that ignores it is caught."""


def normalised(x: Array, weight: Array, eps: float, weight_offset: float = 0) -> Array:
    """Return the RMS norm of the last axis."""
    mean_square = (x * x).sum(-1, keepdims=True) / x.shape[-1]
    return np.asarray(x / np.sqrt(mean_square + eps) * (weight + weight_offset))


def _rows(name: str, tokens: int, hidden: int, size: float = 2, eps: float = EPSILON) -> Sample:
    return sample(name, tensor(tokens, hidden, low=-size, high=size), tensor(hidden), eps=eps)


SAMPLES = [
    _rows("rows", 3, 64),
    _rows("near_epsilon", 2, 64, size=0.05),
    _rows("one_token", 1, 128, eps=1e-6).edge(),
    _rows("width_769", 2, 769).edge().forward_only(),
    _rows("width_5125", 2, 5125).edge().forward_only(),
    _rows("squares_beyond_fp16", 2, 64, size=1000).edge().forward_only(),
    _rows("zeros", 2, 64, size=0, eps=1e-6).edge().forward_only(),
]


def rms_norm(*, weight_offset: float = 0, **keys: Any) -> Op:
    """`kernel(x, weight, eps=)` gives `x / sqrt(mean(x²) + eps) * (weight + weight_offset)`.

    `x` is (tokens, hidden) and `weight` is (hidden,). Gemma has `weight_offset=1`.
    """
    check_choice("weight_offset", weight_offset, 0, 1)
    return entry(
        keys,
        name="rms_norm",
        reference=partial(normalised, weight_offset=weight_offset),
        samples=SAMPLES,
        outputs=[in_place_of(0)],
        domain=ANY_SIZES,
    )


def add_norm(
    *, norm: str = "rms", bias: bool = False, residual_scale: float = 1, weight_offset: float = 0, **keys: Any
) -> Op:
    """`kernel(x, residual, weight, eps=)` gives the norm of `x + residual * residual_scale`, and then that sum.

    `norm` is "rms", as in `rms_norm`, or "layer". A layer norm subtracts the mean, and its `shift` (hidden,) follows
    the weight. With `bias=True` the last tensor is a `bias` (hidden,), which is part of the sum.
    """
    check_choice("norm", norm, "rms", "layer")
    check_choice("bias", bias, False, True)
    check_choice("weight_offset", weight_offset, 0, 1)

    def reference(x: Array, residual: Array, weight: Array, *vectors: Array, eps: float) -> tuple[Array, Array]:
        if residual.shape != x.shape:
            raise ValueError("the residual must have the shape of x")
        total = x + residual * residual_scale + (vectors[-1] if bias else 0)
        if norm == "rms":
            return normalised(total, weight, eps, weight_offset), total
        return normalised(total - total.mean(-1, keepdims=True), weight, eps, weight_offset) + vectors[0], total

    def with_residual(plain: Sample) -> Sample:
        x, weight = plain.inputs
        shifts = [weight] if norm == "layer" else []
        biases = [replace(x, shape=weight.shape)] if bias else []
        return replace(plain, inputs=(x, x, weight, *shifts, *biases))

    return entry(
        keys,
        name="add_norm",
        reference=reference,
        samples=[with_residual(plain) for plain in SAMPLES],
        outputs=[in_place_of(0), in_place_of(1)],
        # In a very short row the whole sum may cancel, and its norm is then that of rounding errors.
        domain=Domain(shapes="sizes", where=lambda case: case.shapes[0][-1] >= 8),
    )
