"""Other values for the axes, sizes and windows of the ops that move elements, and indices that repeat."""

import numpy as np

from opgate.catalog import Array, Aten, Op, tensor
from opgate.catalog.derived import entry_of
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.scatter import put_along_axis, written
from opgate.catalog.varied import by_schema, changed, forward_only, settings, varied

MATRIX = tensor(3, 4)
TWO_PLACES = at([2, 0])
COLLIDING = [1] * 36 + [0]
"""More writes to one element than a warp has threads."""


def shuffle(name: str, *shape: int) -> Op:
    return forward_only(changed(entry_of("windows", name), tensor(*shape), factor3={"factor": 3}))


def nearest(x: Array, size: int, scale: float) -> Array:
    """The scale, and not the ratio of the sizes, says where a pixel comes from."""
    for axis in range(2, x.ndim):
        x = x.take((np.arange(size) / scale).astype(int), axis)
    return x


def scaled_nearest(rank: int) -> Op:
    kernel = f"upsample_nearest{rank}d"
    return by_schema(
        kernel,
        nearest,
        settings(tensor(1, 1, *[3] * rank), scale={"size": 5, "scale": 1.96875}),
        lambda t, x, size, scale: getattr(t.ops.aten, kernel)(x, [size] * rank, *[scale] * rank),
    )


def columns(x: Array, kernel: list[int], dilation: list[int]) -> Array:
    spans = [(size - 1) * gap + 1 for size, gap in zip(kernel, dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))[..., :: dilation[0], :: dilation[1]]
    return np.reshape(windows.transpose(0, 1, 4, 5, 2, 3), (len(x), -1, windows.shape[2] * windows.shape[3]))


def bags(table: Array, ids: Array, offsets: Array) -> Array:
    return np.stack([table[bag].sum(0) for bag in np.split(ids, offsets[1:-1])])


OPS = [
    shuffle("pixel_shuffle", 1, 18, 2, 1),
    shuffle("pixel_unshuffle", 1, 2, 6, 3),
    shuffle("channel_shuffle", 1, 6, 2, 1),
    scaled_nearest(1),
    scaled_nearest(3),
    varied(
        "unfold",
        columns,
        settings(tensor(1, 2, 4, 5), dilation={"kernel": [2, 3], "dilation": [2, 1]}),
        paddle=lambda p, x, kernel, dilation: p.nn.functional.unfold(x, kernel, dilations=dilation),
        torch=Aten("im2col", lambda t, x, kernel, dilation: t.nn.functional.unfold(x, kernel, dilation)),
    ),
    by_schema(
        "index_fill",
        lambda x, index, dim, value: written(x, index, value),
        settings(MATRIX, TWO_PLACES, first_axis={"dim": 0, "value": -512}),
        lambda t, x, index, dim, value: t.index_fill(x, dim, index, value),
    ),
    by_schema(
        "index_copy",
        lambda x, index, values, dim: written(x, (..., index), values),
        settings(MATRIX, TWO_PLACES, tensor(3, 2), last_axis={"dim": -1}),
        lambda t, x, index, values, dim: t.index_copy(x, dim, index, values),
        entry="scatter",
    ),
    by_schema(
        "scatter.value_reduce",
        lambda x, index, dim, value, reduce: put_along_axis(x, index, value, dim, "mul"),
        settings(MATRIX, at([[2, 0, 1], [2, 1, 0]]), product={"dim": 0, "value": -2, "reduce": "multiply"}),
        lambda t, x, index, dim, value, reduce: t.scatter(x, dim, index, value, reduce=reduce),
        entry="scatter_value_reduce",
    ),
    by_schema(
        "scatter_add",
        lambda x, index, values: put_along_axis(x, index, values, 1, "add"),
        settings(tensor(values=[[1, 2]]), at([COLLIDING]), tensor(values=[np.resize([1, 2, 3], 37)]), collisions={}),
        lambda t, x, index, values: t.scatter_add(x, 1, index, values),
    ),
    by_schema(
        "index_add",
        lambda x, index, values: written(x, index, values, "add"),
        settings(tensor(values=[1, 2]), at(COLLIDING), tensor(values=np.resize([1, 2, 3], 37)), collisions={}),
        lambda t, x, index, values: t.index_add(x, 0, index, values),
        paddle=lambda p, x, index, values: p.index_add(x, index, 0, values),
    ),
    by_schema(
        "_embedding_bag",
        bags,
        settings(tensor(5, 3, low=0.5), at([4, 0, 4, 2, 1]), at([0, 3, 5]), last_offset={}),
        lambda t, table, ids, offsets: t.ops.aten._embedding_bag(table, ids, offsets, include_last_offset=True)[0],
    ),
]
