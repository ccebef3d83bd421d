"""Ops that write elements at given positions. Positions repeat only where the writes are combined."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog import NUMBERS, REALS, Array, Aten, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.ops.creation import NO_FLOAT32, usual
from opgate.catalog.ops.indexing import INDEXING, PADDLE_INDEXING, at, below, with_edges
from opgate.catalog.ranges import moving
from opgate.catalog.samples import OFF_WIDTH

COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "amax": np.maximum, "amin": np.minimum}
ADDING = Domain(repeated_indices=True)


def written(x: Array, where: Any, values: Any, how: str = "assign") -> Array:
    out = x.copy()
    if how == "assign":
        out[where] = values
    else:
        COMBINE[how].at(out, where, values)
    return out


def index_add(x: Array, index: Array, values: Array, axis: int) -> Array:
    return written(x, (*[slice(None)] * (axis % x.ndim), index), values, "add")


def index_put(x: Array, values: Array, *indices: Array, accumulate: bool) -> Array:
    return written(x, indices, values, "add" if accumulate else "assign")


def put_along_axis(x: Array, index: Array, values: Array, axis: int, reduce: str = "assign") -> Array:
    where: list[Any] = list(np.indices(index.shape))
    where[axis] = index
    return written(x, tuple(where), values, reduce)


def scatter(x: Array, index: Array, updates: Array, overwrite: bool = True) -> Array:
    """Without `overwrite`, a row becomes the sum of its updates."""
    return written(x, index, updates) if overwrite else written(written(x, index, 0), index, updates, "add")


def set_value(x: Array, values: Any, axis: int, start: int, end: int, step: int) -> Array:
    return written(x, (*[slice(None)] * axis, slice(start, end, step)), values)


def paddle_set_value(p: Any, x: Any, values: float, axis: int, start: int, end: int, step: int) -> Any:
    return p._C_ops.set_value(x, [start], [end], [step], [axis], [], [], [1], [values])


def paddle_set_tensor(p: Any, x: Any, values: Any, axis: int, start: int, end: int, step: int) -> Any:
    return p._C_ops.set_value_with_tensor(x, values, [start], [end], [step], [axis], [], [])


def window(axis: int, start: int, end: int, step: int = 1) -> dict[str, int]:
    return {"axis": axis, "start": start, "end": end, "step": step}


def constant_slices(dtype: DType) -> list[Sample]:
    samples = with_edges(
        [sample("rows", tensor(4, 3), **window(0, 1, 3)), sample("stepped", tensor(2, 7), **window(1, 1, 7, 2))],
        sample("backwards", tensor(2, 6), **window(1, -1, 0, -2)),
        sample("past_the_end", tensor(5), **window(0, -2, 9)),
        sample("empty_slice", tensor(3, 2), **window(0, 2, 2)),
    )
    samples = [each.given(values=usual(dtype)) for each in samples]
    if dtype in NO_FLOAT32:
        exact = sample("no_float32", tensor(3), values=NO_FLOAT32[dtype], **window(0, 0, 2))
        samples.append(exact.edge(main_modes=True))
    return samples


SLICES = with_edges(
    [
        sample("rows", tensor(4, 3), tensor(2, 3), **window(0, 1, 3)),
        sample("stepped", tensor(2, 7), tensor(2, 3), **window(1, 1, 7, 2)),
    ],
    sample("past_the_end", tensor(5), tensor(2), **window(0, -2, 9)),
    sample("empty_slice", tensor(3, 2), tensor(0, 2), **window(0, 2, 2)),
)
LOOSE_SLICES = [
    sample("backwards", tensor(2, 6), tensor(2, 3), **window(1, -1, 0, -2)).edge(),
    sample("broadcast_row", tensor(4, 3), tensor(3), **window(0, 1, 3)).edge(),
    sample("broadcast_column", tensor(4, 3), tensor(2, 1), **window(0, 1, 3)).edge(),
    sample("scalar_value", tensor(4, 3), tensor(), **window(1, 0, 2)).edge(),
]
ADDITIONS = with_edges(
    [
        sample("rows", tensor(4, 3), at([3, 0, 3]), tensor(3, 3), axis=0),
        sample("middle_axis", tensor(2, 3, 2), at([2, 0], DType.INT32), tensor(2, 2, 2), axis=1),
    ],
    sample("negative_axis", tensor(2, 4), at([1, 1, 3]), tensor(2, 3), axis=-1),
    sample("vector", tensor(5), at([4]), tensor(1), axis=0),
    sample("off_width", tensor(2, OFF_WIDTH), at([1]), tensor(1, OFF_WIDTH), axis=0).forward_only(),
    sample("empty_index", tensor(3, 2), below(3, 0), tensor(0, 2), axis=0),
    sample("empty_rows", tensor(3, 0), at([2, 0]), tensor(2, 0), axis=0),
)
PUTS = with_edges(
    [
        sample("elements", tensor(3, 4), tensor(3), at([2, 0, 1]), at([3, 1, 1]), accumulate=False),
        sample("accumulated", tensor(3, 4), tensor(3), at([2, 0, 2]), at([3, 1, 3]), accumulate=True),
    ],
    sample("rows", tensor(4, 3), tensor(2, 3), at([3, 1], DType.INT32), accumulate=False),
    sample("negative_index", tensor(5), tensor(2), at([-1, 1]), accumulate=False),
    sample("broadcast_value", tensor(4, 3), tensor(3), at([3, 1]), accumulate=False),
    sample("broadcast_indices", tensor(3, 4), tensor(2, 2), at([[2], [0]]), at([3, 1]), accumulate=False),
    sample("mask", tensor(4), tensor(2), at([True, False, False, True], DType.BOOL), accumulate=False),
    sample("empty_index", tensor(3, 2), tensor(0, 2), below(3, 0), accumulate=False),
)
AXIS_PUTS = with_edges(
    [
        sample("columns", tensor(3, 4), at([[3, 0], [1, 2], [0, 1]]), tensor(3, 2), axis=1),
        sample("first_axis", tensor(3, 2), at([[2, 0], [1, 2]], DType.INT32), tensor(2, 2), axis=0),
    ],
    sample("negative_axis", tensor(2, 1, 3), at([[[2]], [[0]]]), tensor(2, 1, 1), axis=-1),
    sample("empty_index", tensor(3, 2), below(2, 3, 0), tensor(3, 0), axis=1),
)
# No two of the values that meet are equal, and none is 0.
COMBINED_PUTS = [
    sample(
        how,
        tensor(values=[[1, 6, 3], [5, 2, 8]]),
        at([[2, 0, 2], [1, 1, 0]]),
        tensor(values=[[4, 2, 7], [3, 9, 4]]),
        axis=1,
        reduce=how,
    )
    for how in COMBINE
]
ROW_PUTS = with_edges(
    [sample("rows", tensor(4, 3), at([3, 0]), tensor(2, 3))],
    sample("vector", tensor(5), at([4, 1, 2]), tensor(3)),
    sample("empty_index", tensor(3, 2), below(3, 0), tensor(0, 2)),
)
SUMMED_ROWS = [sample("summed", tensor(4, 3), at([3, 0, 3], DType.INT32), tensor(3, 3), overwrite=False)]


def torch_reduce(t: Any, x: Any, index: Any, values: Any, axis: int, reduce: str) -> Any:
    return t.scatter_reduce(x, axis, index, values, {"add": "sum", "mul": "prod"}.get(reduce, reduce))


OPS = [
    Op(
        "index_add",
        index_add,
        ADDITIONS,
        dtypes=NUMBERS,
        paddle=lambda p, x, index, values, axis: p.index_add(x, index, axis, values),
        torch=Aten("index_add", lambda t, x, index, values, axis: t.index_add(x, axis, index, values)),
        grad=True,
        domain=replace(ADDING, negative_indices=["paddle"]),
    ),
    Op(
        "index_put",
        index_put,
        PUTS,
        dtypes=REALS,
        paddle=lambda p, x, values, *indices, accumulate: p.index_put(x, indices, values, accumulate),
        torch=Aten("index_put", lambda t, x, values, *indices, accumulate: t.index_put(x, indices, values, accumulate)),
        grad=True,
        domain=replace(INDEXING, accuracy="absolute"),
    ),
    moving(
        "put_along_axis",
        put_along_axis,
        AXIS_PUTS,
        paddle="put_along_axis",
        torch=Aten("scatter", lambda t, x, index, values, axis: t.scatter(x, axis, index, values)),
        domain=PADDLE_INDEXING,
    ),
    Op(
        "put_along_axis",
        put_along_axis,
        COMBINED_PUTS,
        dtypes=NUMBERS,
        paddle="put_along_axis",
        torch=Aten("scatter_reduce", torch_reduce),
        grad=True,
        domain=replace(ADDING, values=[(-np.inf, np.inf)], negative_indices=["paddle"]),
    ),
    moving(
        "scatter",
        scatter,
        ROW_PUTS,
        paddle="scatter",
        torch=Aten("index_copy", lambda t, x, index, updates: t.index_copy(x, 0, index, updates)),
        domain=PADDLE_INDEXING,
    ),
    Op("scatter", scatter, SUMMED_ROWS, dtypes=NUMBERS, paddle="scatter", grad=True, domain=ADDING),
    Op(
        "set_value",
        set_value,
        constant_slices,
        dtypes=REALS,
        paddle=paddle_set_value,
        grad="set_value_with_scalar_grad",
    ),
    Op(
        "set_value_with_tensor",
        set_value,
        SLICES,
        dtypes=REALS,
        paddle=paddle_set_tensor,
        torch="slice_scatter",
        grad="set_value_grad",
    ),
    # torch's slice_scatter neither broadcasts nor steps backwards.
    Op("set_value_with_tensor", set_value, LOOSE_SLICES, dtypes=REALS, paddle=paddle_set_tensor, grad="set_value_grad"),
]
