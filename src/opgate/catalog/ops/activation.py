"""Activations."""

import numpy as np

from opgate.catalog import Array, Aten, Op
from opgate.catalog.samples import unary


def silu(x: Array) -> Array:
    return np.asarray(x / (1 + np.exp(-x)))


OPS = [
    Op(
        "silu",
        silu,
        unary(-4, 4),
        paddle="nn.functional.silu",
        torch=Aten("silu", grad="silu_backward"),
        grad=True,
        pointwise=True,
    ),
    Op("swish", silu, unary(-4, 4), paddle="nn.functional.swish", grad=True, pointwise=True),
]
