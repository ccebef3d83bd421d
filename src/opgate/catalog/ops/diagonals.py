"""Diagonals and grids."""

from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, Array, Aten, Domain, Op, sample, tensor
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.scatter import written
from opgate.catalog.ranges import moving

OFFSETS = Domain(accuracy="exact", attrs={"offset": (0, 1, -2, 4)})


def diag_embed(x: Array, offset: int) -> Array:
    return np.stack([np.diag(row, offset) for row in x])


def fill_diagonal(x: Array, value: Any) -> Array:
    places = np.arange(min(x.shape))
    return written(x, (places, places), value)


OPS = [
    Op(
        "diag",
        lambda x, offset: np.diag(x, offset),
        [sample("vector", tensor(4), offset=1), sample("matrix", tensor(4, 5), offset=-1)],
        dtypes=NUMBERS,
        paddle="diag",
        grad=True,
        domain=OFFSETS,
    ),
    Op(
        "diag_embed",
        diag_embed,
        [sample("rows", tensor(2, 3, low=1), offset=0)],
        dtypes=NUMBERS,
        paddle="diag_embed",
        domain=OFFSETS,
    ),
    Op(
        "diagonal",
        lambda x, offset: np.diagonal(x, offset),
        [sample("batched", tensor(3, 5, 2), offset=1)],
        dtypes=NUMBERS,
        paddle="diagonal",
        torch=Aten("diagonal", grad="diagonal_backward"),
        grad=True,
        domain=OFFSETS,
    ),
    moving(
        "fill_diagonal",
        fill_diagonal,
        [sample("square", tensor(4, 4), value=7.0)],
        dtypes=NUMBERS,
        paddle=lambda p, x, value: p._C_ops.fill_diagonal(x, value, 0, False),
    ),
    moving(
        "fill_diagonal_tensor",
        fill_diagonal,
        [sample("wide", tensor(3, 4), tensor(3, grad=False))],
        dtypes=NUMBERS,
        paddle=lambda p, x, values: p._C_ops.fill_diagonal_tensor(x, values, 0, 0, 1),
    ),
    moving(
        "meshgrid",
        lambda *axes: list(np.meshgrid(*axes, indexing="ij")),
        [sample("plane", tensor(3), tensor(4))],
        dtypes=NUMBERS,
        paddle=lambda p, *axes: p.meshgrid(*axes),
    ),
    moving(
        "broadcast_tensors",
        lambda *inputs: list(np.broadcast_arrays(*inputs)),
        [sample("crossed", tensor(3, 1), tensor(2, 1, 4))],
        dtypes=NUMBERS,
        paddle=lambda p, *inputs: p.broadcast_tensors(list(inputs)),
    ),
    moving(
        "crop",
        lambda x, shape, offsets: x[
            tuple(slice(start, start + size) for start, size in zip(offsets, shape, strict=True))
        ],
        [sample("inner", tensor(4, 5), shape=[2, 3], offsets=[1, 2])],
        dtypes=NUMBERS,
        paddle="crop",
    ),
    Op(
        "scatter_nd_add",
        lambda x, index, updates: written(x, tuple(index.T), updates, "add"),
        [sample("rows", tensor(3, 2, 4), at([[2, 1], [0, 0], [2, 1]]), tensor(3, 4))],
        dtypes=NUMBERS,
        paddle="scatter_nd_add",
        grad=True,
        domain=Domain(negative_indices=["paddle"], repeated_indices=True),
    ),
]
