"""Ops that read or write at given positions, or make such positions, as only torch has them."""

from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, REALS, Array, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.aten import aten_op, giving
from opgate.catalog.ops.indexing import at, flags
from opgate.catalog.ops.scatter import ADDING, PUTS, index_put, put_along_axis, written
from opgate.catalog.ranges import EXACT

moves = partial(aten_op, dtypes=REALS, domain=EXACT)
WHOLE = (DType.INT64, DType.INT32)
BAG_MODES = {"sum": 0, "mean": 1, "max": 2}


def index_fill(x: Array, index: Array, value: Any) -> Array:
    return written(x, (slice(None), index), value)


def embedding_bag(table: Array, ids: Array, offsets: Array, *weights: Array, how: str, padding: int = -1) -> Array:
    """A bag without rows gives zeros."""
    rows = table[ids] * (weights[0][:, None] if weights else 1)
    bags = [places[ids[places] != padding] for places in np.split(np.arange(len(ids)), offsets[1:])]
    return np.stack([getattr(np, how)(rows[bag], 0) if bag.size else np.zeros(table.shape[1]) for bag in bags])


def bag_gradient(grad_output: Array, ids: Array, bag_of_id: Array, sizes: Array, largest: Array, how: str) -> Array:
    """`largest` has the row of each bag's largest value, for each column."""
    table = np.zeros((5, 4))
    if how == "max":
        np.add.at(table, (largest, np.arange(4)), grad_output)
        return table
    per_id = grad_output / sizes[:, None] if how == "mean" else grad_output
    np.add.at(table, ids, per_id[bag_of_id])
    return table


def bag_op(name: str, samples: list[Sample], grad: str | None = None) -> Op:
    def call(t: Any, table: Any, ids: Any, offsets: Any, weights: Any = None, *, how: str, padding: int = -1) -> Any:
        return getattr(t, name)(table, ids, offsets, False, BAG_MODES[how], False, weights, False, padding)[0]

    return aten_op(name, embedding_bag, samples, call, grad=grad, domain=Domain(special=False, repeated_indices=True))


def bags(how: str, name: str = "", **attrs: Any) -> Sample:
    return sample(name or how, tensor(5, 4, distinct=True), at([4, 0, 4, 2, 1, 0]), at([0, 3, 3]), how=how, **attrs)


def embedding_renorm(table: Array, ids: Array, limit: float, order: float) -> Array:
    """torch adds 1e-7 to the norm by which it divides."""
    norms = np.linalg.norm(table[ids], order, 1, True)
    return written(table, ids, table[ids] * np.where(norms > limit, limit / (norms + 1e-7), 1))


def triangle_indices(name: str) -> Op:
    return aten_op(
        name,
        lambda rows, columns, offset, dtype: np.stack(getattr(np, name)(rows, offset, columns)),
        lambda dtype: [sample(f"offset{k}", rows=4, columns=5, offset=k, dtype=dtype) for k in (1, -2)],
        lambda t, rows, columns, offset, dtype: getattr(t, name)(rows, columns, offset, dtype=dtype),
        dtypes=NUMBERS,
        out=giving(None),
    )


FILLED = sample("columns", tensor(3, 5), at([4, 0, -3]))
SOURCES = tensor(3, 2, low=1, high=3), at([2, 0, 2]), tensor(3, 2, low=1, high=3)
REDUCTIONS = {"prod": "mul", "amax": "amax", "amin": "amin"}
BAG_GRADIENT_INPUTS = (
    tensor(2, 4, low=1, high=3),
    at([4, 0, 4, 2, 1, 0]),
    at([0, 0, 0, 0, 1, 1]),
    at([4, 2]),
    at([[4, 0, 2, 4], [1, 0, 0, 1]]),
)
MASK = flags(3, 4)
RENORMED = tensor(values=np.array([[3, -4, 0], [0.5, 0.25, -0.5], [4, 2, 4], [1, 2, -2]]))

OPS = [
    moves("take", np.take, [taken := sample("matrix", tensor(3, 4), at([[11, 0], [-2, 5]])), taken.strided()]),
    moves(
        "masked_scatter",
        lambda x, mask, source: written(x, mask, source[: mask.sum()]),
        [masked := sample("matrix", tensor(3, 4), MASK, tensor(9)), masked.strided()],
        lambda _, x, mask, source: x.clone().masked_scatter_(mask, source),
    ),
    moves(
        "index_fill_.int_Scalar",
        index_fill,
        FILLED.given(value=1),
        lambda _, x, index, value: x.clone().index_fill_(1, index, value),
    ),
    moves(
        "index_fill_.int_Tensor",
        index_fill,
        FILLED.given(tensor(values=1)),
        lambda _, x, index, value: x.clone().index_fill_(1, index, value),
    ),
    aten_op(
        "put",
        lambda x, values, index, accumulate: index_put(x.ravel(), values, index, accumulate=accumulate).reshape(3, 4),
        [
            sample("elements", tensor(3, 4), tensor(3), at([11, 0, -3]), accumulate=False),
            sample("accumulated", tensor(3, 4), tensor(3), at([5, 0, 5]), accumulate=True),
        ],
        lambda _, x, values, index, accumulate: x.clone().put_(index, values, accumulate),
        dtypes=NUMBERS,
        domain=ADDING,
    ),
    aten_op(
        "_index_put_impl",
        index_put,
        PUTS[:2],
        lambda t, x, values, *indices, accumulate: t._index_put_impl_(x.clone(), indices, values, accumulate),
        dtypes=NUMBERS,
        domain=ADDING,
    ),
    aten_op(
        "scatter_add",
        partial(put_along_axis, reduce="add"),
        [
            sample("columns", tensor(2, 4), at([[3, 0, 3], [1, 1, 0]]), tensor(2, 3), axis=1),
            sample("rows", tensor(3, 2), at([[2, 0], [2, 1]]), tensor(2, 2), axis=0).strided(),
        ],
        lambda t, x, index, values, axis: t.scatter_add(x, axis, index, values),
        dtypes=NUMBERS,
        domain=ADDING,
    ),
    aten_op(
        "index_reduce",
        lambda x, index, values, how: written(x, index, values, REDUCTIONS[how]),
        [sample(how, *SOURCES, how=how) for how in REDUCTIONS],
        lambda t, x, index, values, how: t.index_reduce(x, 0, index, values, how),
        dtypes=NUMBERS,
    ),
    aten_op(
        "repeat_interleave.Tensor",
        lambda counts: np.repeat(np.arange(len(counts)), counts),
        sample("vector", tensor(values=[2, 0, 3, 1])),
        dtypes=WHOLE,
    ),
    aten_op(
        "embedding_renorm",
        embedding_renorm,
        sample("rows", RENORMED, at([3, 0, 1, 3]), limit=2.0, order=2.0),
        lambda t, table, ids, limit, order: t.embedding_renorm_(table, ids, limit, order),
    ),
    aten_op(
        "renorm",
        lambda x, order, axis, limit: embedding_renorm(x.T, np.arange(x.shape[1]), limit, order).T,
        sample("columns", RENORMED, order=3.0, axis=1, limit=4.25),
    ),
    bag_op(
        "_embedding_bag",
        [bags("sum"), bags("sum", "padded", padding=0), bags("mean", padding=4), bags("max")],
        "_embedding_bag_backward",
    ),
    # It is called directly, since a device's own `_embedding_bag_backward` need not call it.
    aten_op(
        "_embedding_bag_dense_backward",
        bag_gradient,
        [sample(how, *BAG_GRADIENT_INPUTS, how=how) for how in BAG_MODES],
        lambda t, *inputs, how: t.ops.aten._embedding_bag_dense_backward(*inputs, 5, False, BAG_MODES[how], None),
        domain=None,
    ),
    bag_op(
        "_embedding_bag",
        [sample("weighted", tensor(5, 4, grad=False), *bags("sum").inputs[1:], tensor(6), how="sum")],
        "_embedding_bag_per_sample_weights_backward",
    ),
    bag_op("_embedding_bag_forward_only", [bags(how) for how in BAG_MODES]),
    triangle_indices("tril_indices"),
    triangle_indices("triu_indices"),
]
