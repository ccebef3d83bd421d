"""Ops that allocate memory, or give another view of it.

A view is checked by its sizes, strides and offset, and by the memory behind it. Reading its elements would take a
strided copy, whose faults are not the view's.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import REALS, Array, Aten, DType, Op, Sample, Traits, sample, tensor
from opgate.catalog.ops.transfers import (
    DENSE,
    EDGE_LAYOUTS,
    GAPS,
    ONLY_PLAIN,
    ROUTES,
    SHIFTED,
    SIZE,
    TRANSPOSED,
    VIEW_SAMPLES,
    View,
    moving,
    viewed,
)

described = partial(
    Op, dtypes=REALS, domain=None, skip_modes=ONLY_PLAIN, traits=Traits(writes=[0], indirect=True, about_layout=True)
)


def layout(t: Any, x: Any) -> list[Any]:
    return [t.tensor(numbers, dtype=t.int64) for numbers in (x.shape, x.stride(), x.storage_offset())]


def with_layout(values: Array, view: View) -> list[Array]:
    return [values, *(np.array(numbers, int) for numbers in view)]


def layout_dtypes(dtype: DType, **_: Any) -> list[DType]:
    return [dtype, *[DType.INT64] * 3]


def view_op(kernel: str, make: Callable[..., Any], form: str = "", /, **views: tuple[View, View]) -> Op:
    """`make` takes a view of a buffer, and the view that it must give. `views` are such pairs."""

    def call(t: Any, buffer: Any, later: Any, start: View, end: View) -> Any:
        view = make(t, buffer.as_strided(*start), end)
        buffer.copy_(later)  # a view sees this, and a copy does not
        return [view.as_strided([SIZE], [1], 0), *layout(t, view)]

    samples = [sample(name, tensor(SIZE), tensor(SIZE), start=start, end=end) for name, (start, end) in views.items()]
    return described(
        kernel,
        lambda _, later, start, end: with_layout(later, end),
        samples,
        torch=Aten(kernel, call),
        out=layout_dtypes,
        form=form,
    )


def allocation(kernel: str, make: Callable[..., Any], **views: View) -> Op:
    """Two allocations must have the right layout, and hold what is written to each."""

    def call(t: Any, x: Any, other: Any, view: View) -> Any:
        first, second = (make(t, view, dtype=x.dtype, device=x.device) for _ in range(2))
        flat = first.as_strided(x.shape, [1], 0).copy_(x)
        second.as_strided(x.shape, [1], 0).copy_(other)
        return [flat, *layout(t, first)]

    def spanning(name: str, view: View) -> Sample:
        span = 1 + sum((size - 1) * stride for size, stride in zip(view[0], view[1], strict=True))
        return sample(name, tensor(span), tensor(span), view=view)

    samples = [spanning(name, view) for name, view in views.items()]
    return described(
        kernel, lambda x, _, view: with_layout(x, view), samples, torch=Aten(kernel, call), out=layout_dtypes
    )


def empty(t: Any, view: View, **options: Any) -> Any:
    return t.empty(view[0], memory_format=t.channels_last if len(view[0]) == 4 else t.contiguous_format, **options)


def torch_resize(t: Any, x: Any, view: View) -> Any:
    """The elements that fit are kept. Too little memory is reported, and never written to."""
    resized = x.clone().resize_(view[0])
    size = math.prod(view[0])
    fits = resized.untyped_storage().nbytes() >= size * x.element_size()
    return [resized.as_strided([min(size, x.shape[0])], [1], 0), *layout(t, resized), t.tensor(fits)]


def answer(kernel: str, reference: Callable[..., bool], **views: tuple[View, View]) -> Op:
    """Return the entry of an op that says something of two views of one buffer."""

    def call(t: Any, x: Any, pair: tuple[View, View]) -> Any:
        return t.tensor(getattr(t.ops.aten, kernel)(x.as_strided(*pair[0]), x.as_strided(*pair[1])))

    samples = [sample(name, tensor(SIZE), pair=pair) for name, pair in views.items()]
    return described(kernel, lambda _, pair: reference(*pair), samples, torch=Aten(kernel, call))


def torch_to_copy(t: Any, x: Any, view: View, route: str) -> Any:
    source = x.cpu() if route == "to_device" else x
    return t.ops.aten._to_copy(source.as_strided(*view), device=t.device("cpu") if route == "to_host" else x.device)


FLAT: View = ([SIZE], [1], 0)
REGROUPED = {"dense": (SHIFTED, ([2, 6], [6, 1], 5)), "regroup_strided": (GAPS, ([3, 2, 2], [11, 4, 2], 3))}
SWAPPED = {"gaps": (GAPS, ([4, 3], [2, 11], 3))}
CHANNELS_LAST = EDGE_LAYOUTS["channels_last"][1]
NARROWED = [
    sample("inner", tensor(3, 8), dim=1, start=2, length=5),
    sample("rows", tensor(4, 3), dim=0, start=1, length=2),
]

OPS = [
    view_op(
        "as_strided",
        lambda t, x, end: x.as_strided(*end),
        gaps=(SHIFTED, GAPS),
        overlapping=(FLAT, ([5, 4], [2, 1], 1)),
        expanded=(FLAT, ([3, 4], [0, 1], 0)),
    ),
    view_op("as_strided", lambda t, x, end: x.as_strided(*end[:2]), same_offset=(SHIFTED, ([4, 2], [1, 4], 5))),
    replace(view_op("view", lambda t, x, end: x.view(end[0]), **REGROUPED), name="reshape"),
    view_op("_reshape_alias", lambda t, x, end: t.ops.aten._reshape_alias(x, *end[:2]), **REGROUPED),
    view_op("t", lambda t, x, _: x.t(), **SWAPPED),
    view_op("transpose", lambda t, x, _: x.transpose(-1, 0), **SWAPPED),
    replace(
        view_op("unfold", lambda t, x, _: x.unfold(1, 2, 2), gaps=(GAPS, ([3, 2, 2], [11, 4, 2], 3))),
        name="tensor_unfold",
    ),
    replace(
        view_op(
            "view_as_complex",
            lambda t, x, _: t.view_as_real(t.view_as_complex(x)),
            pairs=(([3, 2], [4, 1], 6), ([3, 2], [4, 1], 6)),
        ),
        dtypes=(DType.FP32, DType.FP64),
    ),
    view_op("set", lambda t, x, _: x.new_empty(0).set_(x), "set_.source_Tensor", tensor=(GAPS, GAPS)),
    view_op(
        "set",
        lambda t, x, _: x.new_empty(0).set_(x.untyped_storage()),
        "set_.source_Storage",
        storage=(SHIFTED, FLAT),
    ),
    view_op(
        "set",
        lambda t, x, end: x.new_empty(0).set_(x.untyped_storage(), end[2], *end[:2]),
        "set_.source_Storage_storage_offset",
        part_of_storage=(FLAT, GAPS),
    ),
    described(
        "set",
        lambda x: [np.array(numbers) for numbers in ([0], [1], 0)],
        [sample("nothing", tensor(3, 4))],
        torch=Aten("set", lambda t, x: layout(t, x.clone().set_())),
        out=lambda _: DType.INT64,
        form="set_.default",
    ),
    described(
        "resize",
        lambda x, view: [*with_layout(x[: math.prod(view[0])], view), True],
        [
            sample("grown", tensor(5), view=([30, 40], [40, 1], 0)),
            sample("shrunk", tensor(SIZE), view=DENSE),
            sample("from_empty", tensor(0), view=DENSE),
        ],
        torch=Aten("resize", torch_resize),
        out=lambda dtype, **_: [*layout_dtypes(dtype), DType.BOOL],
    ),
    allocation("empty", empty, matrix=DENSE, scalar=([], [], 0), channels_last=CHANNELS_LAST),
    allocation(
        "empty_strided",
        lambda t, view, **options: t.empty_strided(*view[:2], **options),
        transposed=TRANSPOSED,
        gaps=(*GAPS[:2], 0),
    ),
    answer("is_set_to", lambda x, y: x == y, same=(GAPS, GAPS), shifted=(DENSE, SHIFTED), turned=(DENSE, TRANSPOSED)),
    answer("_has_compatible_shallow_copy_type", lambda *_: True, same_device=(DENSE, GAPS)),
    moving(
        "narrow_copy",
        lambda x, dim, start, length: x.take(range(start, start + length), dim),
        NARROWED,
        torch="narrow_copy",
    ),
    # It sorts after `cast`, which is this kernel's main entry.
    moving(
        "cast",
        viewed,
        [replace(usual.given(route=route), name=f"{usual.name}_{route}") for usual in VIEW_SAMPLES for route in ROUTES],
        torch=Aten("_to_copy", torch_to_copy),
    ),
]
