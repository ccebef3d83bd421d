"""Ops that read elements at given positions."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from opgate.catalog import NUMBERS, REALS, Array, Aten, Case, Domain, DType, Input, Op, Sample, sample, tensor
from opgate.catalog.ranges import moving, one_axis, several_axes
from opgate.catalog.samples import OFF_WIDTH


def at(positions: ArrayLike, dtype: DType = DType.INT64) -> Input:
    return tensor(values=positions, dtype=dtype)


def below(limit: int, *shape: int, dtype: DType = DType.INT64) -> Input:
    """Drawn positions, which may repeat."""
    return tensor(*shape, low=0, high=limit - 1, dtype=dtype)


def with_edges(ordinary: list[Sample], *edges: Sample) -> list[Sample]:
    return [*ordinary, *(each.edge() for each in edges), ordinary[0].strided()]


def embedding(ids: Array, table: Array, padding_idx: int | None = None) -> Array:
    kept = True if padding_idx is None else ids[..., None] != padding_idx % len(table)
    return np.asarray(table[ids] * kept)


def c_embedding(table: Array, ids: Array, start: int) -> Array:
    """The table is the shard whose rows begin at `start`. Other shards' ids give zeros."""
    return np.asarray(table[(ids - start) % len(table)] * ((ids >= start) & (ids < start + len(table)))[..., None])


def gather_nd(x: Array, index: Array) -> Array:
    return np.asarray(x[tuple(np.moveaxis(index, -1, 0))])


def torch_gather_nd(t: Any, x: Any, index: Any) -> Any:
    return t.ops.aten.index(x, [index.select(-1, n) for n in range(index.shape[-1])])


def masked_select(x: Array, mask: Array) -> Array:
    x, mask = np.broadcast_arrays(x, mask)
    return np.asarray(x[mask])


def has_a_shift_for_each_axis(case: Case) -> bool:
    return len(case.sample.attrs["shifts"]) == len(case.sample.attrs["axis"])


def flags(*shape: int) -> Input:
    return tensor(*shape, dtype=DType.BOOL)


EMBEDDINGS = with_edges(
    [
        sample("repeated", at([[4, 0, 4], [2, 4, 1]]), tensor(5, 4)),
        sample("int32_ids", at([3, 0, 3], DType.INT32), tensor(4, 3)),
    ],
    sample("scalar_id", at(2), tensor(4, 3)),
    sample("empty_ids", below(4, 0), tensor(4, 3)),
    sample("one_column", at([1, 3, 1]), tensor(4, 1)),
    sample("off_width", at([1, 0, 1]), tensor(2, OFF_WIDTH)),
)
PADDED_EMBEDDINGS = [
    sample("padding", at([[1, 0, 3], [2, 1, 3]]), tensor(4, 3), padding_idx=1),
    sample("padding_first", at([0, 2, 0]), tensor(4, 3), padding_idx=0).edge(),
    sample("padding_negative", at([3, 2, 0]), tensor(4, 3), padding_idx=-1).edge(),
]
SHARDS = with_edges(
    [sample("middle_shard", tensor(4, 3), at([[3, 4, 7], [8, 5, 4]]), start=4)],
    sample("int32_ids", tensor(4, 3), at([[0, 3, 4, 3]], DType.INT32), start=0),
    sample("all_elsewhere", tensor(4, 3), at([[0, 9]]), start=4),
    sample("empty_ids", tensor(4, 3), below(4, 0, 2), start=0),
)
SELECTIONS = with_edges(
    [
        sample("rows", tensor(4, 5), at([3, 0, 3]), axis=0),
        sample("middle_axis", tensor(2, 4, 3), at([1, 3, 1, 0, 2], DType.INT32), axis=1),
    ],
    sample("negative_axis", tensor(3, 4), at([2, 0]), axis=-1),
    sample("vector", tensor(5), below(5, OFF_WIDTH), axis=0),
    sample("one_index", tensor(3, 1), at([2]), axis=0),
    sample("empty_index", tensor(3, 4), below(3, 0), axis=0),
    sample("empty_rows", tensor(3, 0), at([2, 0]), axis=0),
)
POINTS = with_edges(
    [
        sample("rows", tensor(3, 2, 4), at([[2, 1], [0, 0], [2, 1]])),
        sample("elements", tensor(3, 4), at([[[2, 3], [0, 1]], [[1, 0], [2, 3]]], DType.INT32)),
    ],
    sample("one_point", tensor(3, 4), at([2, 1])),
    sample("negative_index", tensor(3, 4), at([[-1, 1], [0, -2]])),
    sample("empty_index", tensor(3, 4), below(3, 0, 1)),
    sample("empty_rows", tensor(3, 0), at([[2], [0]])),
)
ROW_PICKS = with_edges(
    [sample("matrix", tensor(3, 5), below(5, 3, 4)), sample("int32", tensor(2, 3), below(3, 2, 5, dtype=DType.INT32))],
    sample("one_column", tensor(3, 1), below(1, 3, 2)),
    sample("off_width", tensor(1, 4), below(4, 1, OFF_WIDTH)),
    sample("empty_index", tensor(3, 4), below(4, 3, 0)),
)
AXIS_PICKS = with_edges(
    [
        sample("columns", tensor(3, 5), below(5, 3, 4), axis=1),
        sample("first_axis", tensor(3, 2, 3), below(3, 4, 2, 3, dtype=DType.INT32), axis=0),
    ],
    sample("negative_axis", tensor(2, 3, 4), below(4, 2, 3, 1), axis=-1),
    sample("vector", tensor(5), below(5, OFF_WIDTH), axis=0),
    sample("empty_index", tensor(3, 4), below(4, 3, 0), axis=1),
    sample("empty_rows", tensor(0, 4), below(4, 0, 2), axis=1),
)
MASKS = with_edges(
    [sample("matrix", tensor(4, 5), flags(4, 5))],
    sample("broadcast_mask", tensor(3, 4), flags(4)),
    sample("broadcast_both", tensor(3, 1), flags(1, 4)),
    sample("scalar", tensor(), flags()),
    sample("none_chosen", tensor(3), tensor(values=[False] * 3, dtype=DType.BOOL)),
    sample("off_width", tensor(OFF_WIDTH), flags(OFF_WIDTH)),
    sample("empty", tensor(2, 0), flags(2, 0)),
)
REPEATS = with_edges(
    [sample("columns", tensor(3, 4), repeats=2, axis=1), sample("flattened", tensor(2, 3), repeats=3, axis=None)],
    sample("negative_axis", tensor(2, 3, 2), repeats=2, axis=-2),
    sample("once", tensor(3, 1), repeats=1, axis=0),
    sample("empty", tensor(2, 0), repeats=2, axis=0),
)
COUNTED_REPEATS = with_edges(
    [sample("rows", tensor(3, 4), at([2, 1, 3]), axis=0)],
    sample("negative_axis", tensor(2, 3), at([1, 3, 2], DType.INT32), axis=-1),
    sample("some_dropped", tensor(4, 2), at([0, 2, 0, 1]), axis=0),
    sample("all_dropped", tensor(2, 3), at([0, 0]), axis=0),
    sample("empty", tensor(2, 0), at([2, 1]), axis=0),
)
FLIPS = with_edges(
    [sample("columns", tensor(3, 5), axis=[1]), sample("two_axes", tensor(2, 3, 4), axis=[0, -1])],
    sample("off_width", tensor(OFF_WIDTH), axis=[0]),
    sample("one", tensor(3, 1), axis=[1]),
    sample("empty", tensor(2, 0), axis=[0]),
)
ROLLS = with_edges(
    [
        sample("columns", tensor(3, 5), shifts=[2], axis=[1]),
        sample("two_axes", tensor(3, 2, 4), shifts=[-1, 1], axis=[0, -1]),
    ],
    sample("flattened", tensor(3, 4), shifts=[5], axis=None),
    sample("several_turns", tensor(5), shifts=[-13], axis=[0]),
    sample("whole_turn", tensor(2, 3), shifts=[3], axis=[1]),
    sample("empty", tensor(2, 0), shifts=[1], axis=[1]),
)

PICKING = Domain(accuracy="exact", repeated_indices=True)
PADDLE_INDEXING = replace(PICKING, negative_indices=["paddle"])
INDEXING = replace(PICKING, negative_indices=["paddle", "torch"])
SELECTING = replace(PADDLE_INDEXING, attrs={"axis": one_axis})
MASKED_ROWS = replace(PICKING, special=False)  # the reference multiplies by a mask
FLIPPING = Domain(accuracy="exact", shapes="any", attrs={"axis": lambda shape: [[0], [-1], *several_axes(shape)]})

OPS = [
    moving(
        "embedding",
        embedding,
        EMBEDDINGS,
        dtypes=NUMBERS,
        paddle="nn.functional.embedding",
        torch=Aten("embedding", "nn.functional.embedding", grad="embedding_dense_backward"),
        domain=PICKING,
    ),
    # torch reads the padding row like any other.
    Op("embedding", embedding, PADDED_EMBEDDINGS, paddle="nn.functional.embedding", grad=True, domain=MASKED_ROWS),
    Op(
        "c_embedding",
        c_embedding,
        SHARDS,
        paddle=lambda p, table, ids, start: p._C_ops.c_embedding(table, ids, start, -1),
        grad=True,
        domain=MASKED_ROWS,
    ),
    moving("gather", np.take, SELECTIONS, paddle="gather", domain=SELECTING),
    moving(
        "index_select",
        np.take,
        SELECTIONS,
        paddle="index_select",
        torch=Aten("index_select", lambda t, x, index, axis: t.index_select(x, axis, index)),
        domain=SELECTING,
    ),
    moving("gather_nd", gather_nd, POINTS, paddle="gather_nd", torch=Aten("index", torch_gather_nd), domain=INDEXING),
    moving(
        "index_sample",
        lambda x, index: np.take_along_axis(x, index, 1),
        ROW_PICKS,
        dtypes=NUMBERS,
        paddle="index_sample",
        domain=PICKING,
    ),
    moving(
        "take_along_axis",
        np.take_along_axis,
        AXIS_PICKS,
        paddle="take_along_axis",
        torch=Aten("gather", lambda t, x, index, axis: t.gather(x, axis, index)),
        domain=PADDLE_INDEXING,
    ),
    moving(
        "masked_select",
        masked_select,
        MASKS,
        paddle="masked_select",
        torch="masked_select",
        domain=Domain(accuracy="exact", shapes="any"),
    ),
    moving(
        "repeat_interleave",
        np.repeat,
        REPEATS,
        paddle="repeat_interleave",
        domain=Domain(accuracy="exact", shapes="any", attrs={"axis": one_axis, "repeats": (1, 2, 5)}),
    ),
    Op(
        "repeat_interleave_with_tensor_index",
        np.repeat,
        COUNTED_REPEATS,
        dtypes=REALS,
        paddle="repeat_interleave",
        grad=True,
    ),
    moving("flip", np.flip, FLIPS, paddle="flip", torch="flip", domain=FLIPPING),
    moving(
        "roll",
        lambda x, shifts, axis: np.roll(x, shifts, axis),
        ROLLS,
        paddle="roll",
        torch=Aten("roll", lambda t, x, shifts, axis: t.roll(x, shifts, axis or [])),
        domain=Domain(
            accuracy="exact", shapes="any", attrs={"shifts": ([0], [-1], [7], [-7])}, where=has_a_shift_for_each_axis
        ),
    ),
]
