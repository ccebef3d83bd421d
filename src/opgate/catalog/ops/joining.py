"""Ops that join tensors, take them apart, or repeat them."""

from dataclasses import replace
from typing import Any

import numpy as np

from opgate.catalog import REALS, Array, Aten, Domain, Op, Sample, sample, tensor
from opgate.catalog.ranges import EXACT, moving, one_axis
from opgate.catalog.samples import OFF_WIDTH, sizes

CONCAT_SAMPLES = [
    sample("middle_axis", tensor(2, 1, 3), tensor(2, 3, 3), tensor(2, 2, 3), axis=1),
    sample("last_axis", tensor(2, 2, 1, 3), tensor(2, 2, 1, 2), axis=-1),
    sample("single", tensor(2, 3), axis=0).edge(),
    sample("many", *[tensor(1, 2)] * 13, axis=0).edge(),
    sample("off_width", tensor(OFF_WIDTH), tensor(3), axis=0).forward_only().edge(),
    sample("empty_part", tensor(2, 3), tensor(0, 3), tensor(1, 3), axis=0).edge(),
    sample("empty", tensor(2, 0), tensor(1, 0), axis=0).edge(),
    sample("pair", tensor(2, 3), tensor(2, 2), axis=1).strided(),
]
STACK_SAMPLES = [
    sample("first_axis", tensor(3, 4), tensor(3, 4), tensor(3, 4), axis=0),
    sample("last_axis", tensor(2, 3), tensor(2, 3), axis=-1),
    # More inputs than a device's table of pointers holds.
    sample("many", *[tensor(3)] * 13, axis=1),
    sample("middle_axis", tensor(2, 3), tensor(2, 3), axis=1).edge(),
    sample("single", tensor(2, 3), axis=1).edge(),
    sample("scalars", tensor(), tensor(), axis=0).edge(),
    sample("empty", tensor(2, 0), tensor(2, 0), axis=1).edge(),
    sample("pair", tensor(2, 3), tensor(2, 3), axis=1).strided(),
]
SPLIT_SAMPLES = [
    sample("uneven", tensor(2, 6, 3), sections=[1, 3, 2], axis=1),
    sample("inferred", tensor(2, 5), sections=[2, -1], axis=-1).edge(),
    sample("whole", tensor(3, 2), sections=[3], axis=0).edge(),
    sample("off_width", tensor(OFF_WIDTH), sections=[2, OFF_WIDTH - 2], axis=0).forward_only().edge(),
    sample("empty_part", tensor(3, 2), sections=[2, 0, 1], axis=0).edge(),
    sample("empty", tensor(3, 0), sections=[2, 1], axis=0).edge(),
    sample("uneven", tensor(2, 5), sections=[2, 3], axis=1).strided(),
]
EVEN_SPLIT_SAMPLES = [
    sample("thirds", tensor(2, 6, 3), num=3, axis=1),
    sample("last_axis", tensor(3, 4), num=2, axis=-1).edge(),
    sample("elements", tensor(3), num=3, axis=0).edge(),
    sample("whole", tensor(3, 2), num=1, axis=0).edge(),
    sample("empty", tensor(4, 0), num=2, axis=0).edge(),
    sample("halves", tensor(2, 4), num=2, axis=1).strided(),
]
UNBIND_SAMPLES = [
    sample("middle_axis", tensor(2, 3, 4), axis=1),
    sample("last_axis", tensor(3, 2), axis=-1).edge(),
    sample("to_scalars", tensor(3), axis=0).edge(),
    sample("single", tensor(1, 4), axis=0).edge(),
    sample("empty", tensor(2, 0), axis=0).edge(),
    sample("first_axis", tensor(2, 3), axis=0).strided(),
]
EXPAND_SAMPLES = [
    sample("inner", tensor(3, 1, 4), shape=[3, 2, 4]),
    sample("new_axes", tensor(3, 1), shape=[2, 3, 4]),
    sample("same", tensor(2, 3), shape=[2, 3]).edge(),
    sample("leading_one", tensor(3), shape=[1, 3]).edge(),
    sample("scalar", tensor(), shape=[2, 3]).edge(),
    sample("off_width", tensor(2, 1), shape=[2, OFF_WIDTH]).edge(),
    sample("empty", tensor(0, 1), shape=[0, 3]).edge(),
    sample("to_empty", tensor(2, 1), shape=[2, 0]).edge(),
    sample("inner", tensor(3, 1, 2), shape=[3, 2, 2]).strided(),
]
TILE_SAMPLES = [
    sample("both_axes", tensor(3, 4), times=[2, 3]),
    sample("new_axes", tensor(3), times=[2, 1, 2]).edge(),
    sample("last_axis", tensor(2, 3), times=[2]).edge(),
    sample("once", tensor(2, 3), times=[1, 1]).edge(),
    sample("scalar", tensor(), times=[3]).edge(),
    *sizes(lambda m, n: sample("", tensor(m, n), times=[2, 3]), 2, 3),
    sample("both_axes", tensor(2, 3), times=[2, 2]).strided(),
]


def _sections(length: int, sections: list[int]) -> list[int]:
    """A -1 stands for what the others leave."""
    return [length - sum(sections) - 1 if each == -1 else each for each in sections]


def _split(x: Array, sections: list[int], axis: int) -> list[Array]:
    return np.split(x, np.cumsum(_sections(x.shape[axis], sections))[:-1], axis)


def _unbind(x: Array, axis: int) -> list[Array]:
    return list(np.moveaxis(x, axis, 0))


def _expand(x: Array, shape: list[int]) -> Array:
    """A -1 keeps the size."""
    return np.broadcast_to(x, [x.shape[n - len(shape)] if size == -1 else size for n, size in enumerate(shape)])


def _as_like(each: Sample) -> Sample:
    return replace(each, attrs={}).given(tensor(*each.attrs["shape"], grad=False))


def _old_split(add: Any, x: Any, axis: int, sections: list[int] | None = None, num: int = 0) -> Any:
    return add("split", f"Out*{num or len(sections or ())}", X=x, axis=axis, num=num, sections=sections or [])


ALONG_AN_AXIS = Domain(accuracy="exact", shapes="any", attrs={"axis": one_axis})
APART = replace(ALONG_AN_AXIS, where=lambda case: case.values[0].size < 100)  # each slice is an output

OPS = [
    moving(
        "concat",
        lambda *xs, axis: np.concatenate(xs, axis),
        CONCAT_SAMPLES,
        paddle=lambda p, *xs, axis: p.concat(list(xs), axis),
        torch=Aten("cat", lambda t, *xs, axis: t.cat(xs, axis)),
        old_ir=lambda add, *xs, axis: add("concat", X=list(xs), axis=axis),
        domain=Domain(accuracy="exact", shapes="sizes", promotes=True),
    ),
    moving(
        "stack",
        lambda *xs, axis: np.stack(xs, axis),
        STACK_SAMPLES,
        paddle=lambda p, *xs, axis: p.stack(list(xs), axis),
        torch=Aten("stack", lambda t, *xs, axis: t.stack(xs, axis)),
        domain=ALONG_AN_AXIS,
    ),
    # The gradient of taking apart is joining, and has no kernel of its own.
    Op(
        "split",
        _split,
        SPLIT_SAMPLES,
        dtypes=REALS,
        paddle=lambda p, x, sections, axis: p.split(x, list(sections), axis),
        torch=Aten(
            "split_with_sizes", lambda t, x, sections, axis: t.split(x, _sections(x.shape[axis], sections), axis)
        ),
        old_ir=_old_split,
        domain=EXACT,
    ),
    Op(
        "split_with_num",
        lambda x, num, axis: np.split(x, num, axis),
        EVEN_SPLIT_SAMPLES,
        dtypes=REALS,
        paddle=lambda p, x, num, axis: p.split(x, num, axis),
        torch=Aten("split", lambda t, x, num, axis: t.split(x, x.shape[axis] // num, axis)),
        old_ir=_old_split,
        domain=EXACT,
    ),
    Op("unbind", _unbind, UNBIND_SAMPLES, dtypes=REALS, paddle="unbind", torch="unbind", domain=APART),
    moving("unstack", _unbind, UNBIND_SAMPLES, paddle="unstack", domain=APART),
    moving(
        "expand",
        _expand,
        [*EXPAND_SAMPLES, sample("kept", tensor(3, 1), shape=[2, -1, 2]).edge()],
        paddle="expand",
        torch="expand",
    ),
    moving(
        "expand_as",
        lambda x, like: np.broadcast_to(x, like.shape),
        [_as_like(each) for each in EXPAND_SAMPLES],
        paddle="expand_as",
        unfused=lambda p, x, like: p.expand(x, list(like.shape)),
    ),
    moving(
        "tile",
        lambda x, times: np.tile(x, times),
        TILE_SAMPLES,
        paddle=lambda p, x, times: p.tile(x, times),
        torch=Aten("repeat", lambda t, x, times: t.tile(x, times)),
        domain=Domain(accuracy="exact", shapes="any", attrs={"times": ([1], [3], [2, 1, 2], [1, 2, 1, 2, 1])}),
    ),
]
