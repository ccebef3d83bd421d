"""Ops that give a tensor another shape or order, or tell its shape."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, QUANTISED, REALS, Array, Aten, Domain, DType, Op, Sample, old_op, sample, tensor
from opgate.catalog.ranges import moving, permutations
from opgate.catalog.samples import OFF_WIDTH, shapes

RESHAPE_SAMPLES = [
    sample("regroup", tensor(2, 3, 4), shape=[4, 6]),
    sample("inferred", tensor(3, 4), shape=[2, -1, 2]).edge(),
    sample("from_scalar", tensor(), shape=[1, 1]).edge(),
    sample("to_scalar", tensor(1, 1), shape=[]).edge(),
    sample("empty", tensor(2, 0), shape=[3, 0]).edge(),
    sample("regroup", tensor(3, 4), shape=[2, 6]).strided(),
]
FLATTEN_SAMPLES = [
    sample("middle", tensor(2, 3, 2, 2), start_axis=1, stop_axis=2),
    sample("all", tensor(2, 3, 2), start_axis=0, stop_axis=-1).edge(),
    sample("from_end", tensor(2, 3, 2), start_axis=-2, stop_axis=-1).edge(),
    sample("scalar", tensor(), start_axis=0, stop_axis=-1).edge(),
    sample("empty", tensor(2, 0, 3), start_axis=1, stop_axis=2).edge(),
    sample("all", tensor(3, 4), start_axis=0, stop_axis=1).strided(),
]
SQUEEZE_SAMPLES = [
    sample("some", tensor(1, 3, 1, 4, 1), axes=[0, 2]),
    sample("from_end", tensor(2, 3, 1), axes=[-1]).edge(),
    sample("not_one", tensor(2, 1, 3), axes=[0, 1]).edge(),
    sample("to_scalar", tensor(1, 1), axes=[0, 1]).edge(),
    sample("empty", tensor(2, 1, 0), axes=[1]).edge(),
    sample("middle", tensor(3, 1, 4), axes=[1]).strided(),
]
UNSQUEEZE_SAMPLES = [
    sample("two_axes", tensor(3, 4), axes=[0, 2]),
    sample("from_end", tensor(2, 3), axes=[-1]).edge(),
    sample("scalar", tensor(), axes=[0]).edge(),
    sample("empty", tensor(2, 0), axes=[1]).edge(),
    sample("middle", tensor(3, 4), axes=[1]).strided(),
]
TRANSPOSE_SAMPLES = [
    # Not its own inverse, which a gradient kernel has to apply.
    sample("rotate", tensor(2, 3, 4), axis=[1, 2, 0]),
    sample("heads", tensor(2, 3, 2, 2), axis=[0, 2, 1, 3]),
    sample("vector", tensor(5), axis=[0]).edge(),
    sample("off_width", tensor(OFF_WIDTH, 9), axis=[1, 0]).edge().forward_only(),
    sample("7d", tensor(2, 1, 2, 1, 3, 1, 2), axis=[6, 0, 4, 1, 2, 5, 3]).edge().forward_only(),
    sample("scalar", tensor(), axis=[]).edge(),
    sample("empty", tensor(2, 0, 3), axis=[2, 0, 1]).edge(),
    sample("matrix", tensor(3, 4), axis=[1, 0]).strided(),
    sample("from_end", tensor(2, 3, 2), axis=[-1, 0, -2]).edge(),
]
FUSED_TRANSPOSE_SAMPLES = [
    *TRANSPOSE_SAMPLES[:4],
    sample("scaled", tensor(2, 3, 4), axis=[2, 0, 1], scale=2.0),
    sample("scaled_vector", tensor(5), axis=[0], scale=2.0).edge(),
    sample("squeezed", tensor(2, 1, 3, 4), axis=[1, 2, 0], fused_squeeze2_axes=[1]),
    sample("unsqueezed", tensor(2, 3, 4), axis=[1, 2, 0], fused_unsqueeze2_axes=[1]),
    sample("reshaped", tensor(2, 3, 4), axis=[1, 0, 2], fused_reshape2_shape=[3, 8]),
]
SHUFFLE_SAMPLES = [
    sample("two_groups", tensor(2, 6, 2, 2), group=2),
    sample("one_group", tensor(1, 3, 1, 2), group=1).edge(),
    sample("pixel", tensor(1, 12, 1, 1), group=4).edge(),
    sample("empty", tensor(0, 6, 1, 2), group=2).edge(),
    sample("three_groups", tensor(1, 6, 2, 2), group=3).strided(),
]
SIZE_SAMPLES = shapes(sample("3d", tensor(2, 3, 4)))


def _reshape(x: Array, shape: list[int]) -> Array:
    return x.reshape(shape)


def _flatten(x: Array, start_axis: int, stop_axis: int) -> Array:
    shape = x.shape or (1,)
    start, stop = start_axis % len(shape), stop_axis % len(shape) + 1
    return x.reshape(*shape[:start], math.prod(shape[start:stop]), *shape[stop:])


def _squeeze(x: Array, axes: list[int]) -> Array:
    return x.squeeze(tuple(each for each in axes if x.shape[each] == 1))


def _unsqueeze(x: Array, axes: list[int]) -> Array:
    return np.expand_dims(x, axes)


def _torch_unsqueeze(t: Any, x: Any, axes: list[int]) -> Any:
    for axis in axes:
        x = t.unsqueeze(x, axis)
    return x


def _fused_transpose(x: Array, axis: list[int], scale: float = 1, **fused: list[int]) -> Array:
    out = _squeeze(x, fused.get("fused_squeeze2_axes", [])).transpose(axis) * scale
    out = _unsqueeze(out, fused.get("fused_unsqueeze2_axes", []))
    return out.reshape(fused.get("fused_reshape2_shape", out.shape))


def _shuffle(x: Array, group: int) -> Array:
    return x[:, np.arange(x.shape[1]).reshape(group, -1).T.ravel()]


def _shape(x: Array) -> Array:
    return np.array(x.shape, int)


def _with_xshape(name: str, kind: str, reference: Callable[..., Array], samples: list[Sample]) -> Op:
    """The old IR's form of an op, whose second output only carries the input's shape to the gradient."""
    return Op(
        f"{name}_with_xshape",
        reference,
        samples[:2],
        dtypes=REALS,
        old_ir=old_op(kind, "X", "Out _XShape"),
        grad=f"{name}_grad",
    )


size_op = partial(Op, samples=SIZE_SAMPLES, dtypes=REALS, out=lambda _: DType.INT64, domain=None)

OPS = [
    moving("reshape", _reshape, RESHAPE_SAMPLES, paddle="reshape"),
    # `views` has the strided sample, and checks it without a strided copy.
    moving("reshape", _reshape, RESHAPE_SAMPLES[:-1], torch=Aten("view", lambda t, x, shape: x.view(shape))),
    moving(
        "flatten",
        _flatten,
        FLATTEN_SAMPLES,
        paddle="flatten",
        domain=Domain(accuracy="exact", attrs={"start_axis": (0, 1, 2), "stop_axis": (2, 3, -1)}),
    ),
    moving("squeeze", _squeeze, SQUEEZE_SAMPLES, paddle=lambda p, x, axes: p.squeeze(x, axes), torch="squeeze"),
    moving(
        "unsqueeze",
        _unsqueeze,
        UNSQUEEZE_SAMPLES,
        paddle=lambda p, x, axes: p.unsqueeze(x, axes),
        torch=Aten("unsqueeze", _torch_unsqueeze),
    ),
    _with_xshape("reshape", "reshape2", _reshape, RESHAPE_SAMPLES),
    _with_xshape("flatten", "flatten_contiguous_range", _flatten, FLATTEN_SAMPLES),
    _with_xshape("squeeze", "squeeze2", _squeeze, SQUEEZE_SAMPLES),
    _with_xshape("unsqueeze", "unsqueeze2", _unsqueeze, UNSQUEEZE_SAMPLES),
    Op(
        "flatten2",
        lambda x, axis: x.reshape(math.prod(x.shape[:axis]), -1),
        [sample("middle", tensor(2, 3, 4), axis=2), sample("row", tensor(2, 3), axis=0).edge()],
        dtypes=REALS,
        old_ir=old_op("flatten2", "X", "Out _XShape"),
        grad=True,
        unfused=lambda p, x, axis: p.reshape(x, [math.prod(x.shape[:axis]), -1]),
    ),
    moving(
        "transpose",
        lambda x, axis: x.transpose(axis),
        TRANSPOSE_SAMPLES,
        paddle=lambda p, x, axis: p.transpose(x, axis),
        torch="permute",
        old_ir=old_op("transpose2", "X", "Out _XShape"),
        domain=Domain(accuracy="exact", shapes="any", attrs={"axis": permutations}),
    ),
    Op(
        "fused_transpose",
        _fused_transpose,
        FUSED_TRANSPOSE_SAMPLES,
        dtypes=(DType.FP32, DType.BF16, *QUANTISED),
        old_ir=old_op("fused_transpose", "X", "Out _XShape"),
    ),
    Op(
        "shuffle_channel",
        _shuffle,
        SHUFFLE_SAMPLES,
        dtypes=FLOATS,
        old_ir=old_op("shuffle_channel", "X"),
        grad=True,
    ),
    size_op("shape", _shape, old_ir=old_op("shape", "Input"), out=lambda _: DType.INT32),
    size_op("shape64", _shape, paddle="shape"),
    size_op("numel", lambda x: np.array(x.size), paddle="numel"),
]
