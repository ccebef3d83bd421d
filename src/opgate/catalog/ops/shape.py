"""Ops that move, join or mask elements."""

import numpy as np

from opgate.catalog import REALS, Aten, Op, sample, tensor

STACK_SAMPLES = [
    sample("first_axis", tensor(3, 4), tensor(3, 4), tensor(3, 4), axis=0),
    sample("last_axis", tensor(2, 3), tensor(2, 3), axis=-1),
    # More inputs than a device's table of pointers holds.
    sample("many", *[tensor(3)] * 13, axis=1),
]
TRIANGLE_SAMPLES = [sample("square", tensor(5, 5), diagonal=0), sample("batched", tensor(2, 3, 5), diagonal=1)]

OPS = [
    Op(
        "stack",
        lambda *xs, axis: np.stack(xs, axis),
        STACK_SAMPLES,
        dtypes=REALS,
        paddle=lambda p, *xs, axis: p.stack(list(xs), axis),
        torch=Aten("stack", lambda t, *xs, axis: t.stack(xs, axis)),
        grad=True,
    ),
    Op(
        "tril",
        lambda x, diagonal: np.tril(x, diagonal),
        TRIANGLE_SAMPLES,
        dtypes=REALS,
        paddle="tril",
        torch="tril",
        grad=True,
    ),
    Op(
        "triu",
        lambda x, diagonal: np.triu(x, diagonal),
        TRIANGLE_SAMPLES,
        dtypes=REALS,
        paddle="triu",
        torch="triu",
        grad=True,
    ),
]
