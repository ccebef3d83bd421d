"""Copies to, from and on a device, between any layouts and dtypes. Each input is a flat buffer with a view on it."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import REALS, Array, Aten, Domain, DType, Op, Sample, Traits, sample, tensor
from opgate.catalog.generate.digits import HIGH_BIT
from opgate.catalog.ops.unary import GRAPH_MODES
from opgate.catalog.samples import shapes

View = tuple[list[int], list[int], int]
"""Sizes, strides and an offset, in elements."""
SIZE = 72
WHOLE: View = ([8, 9], [9, 1], 0)
DENSE: View = ([3, 4], [4, 1], 0)
SHIFTED: View = ([3, 4], [4, 1], 5)
TRANSPOSED: View = ([3, 4], [1, 3], 0)
GAPS: View = ([3, 4], [11, 2], 3)
LAYOUTS: dict[str, tuple[View, View]] = {
    "whole": (WHOLE, WHOLE),
    "offsets": (SHIFTED, ([3, 4], [4, 1], 7)),
    "from_transposed": (TRANSPOSED, DENSE),
    "to_transposed": (DENSE, TRANSPOSED),
    "from_gaps": (GAPS, DENSE),
    "to_gaps": (DENSE, GAPS),
}
"""The source and the target."""
EDGE_LAYOUTS: dict[str, tuple[View, View]] = {
    "same_gaps": (GAPS, GAPS),
    "expanded": (([3, 4], [0, 1], 2), DENSE),
    "broadcast": (([4], [1], 2), DENSE),
    "channels_last": (([2, 3, 2, 4], [24, 8, 4, 1], 0), ([2, 3, 2, 4], [24, 1, 12, 3], 0)),
    "scalar": (([], [], 3), ([], [], 6)),
    "empty": (([2, 0], [1, 1], 0), ([2, 0], [1, 1], 0)),
}
ROUTES = ("on_device", "to_device", "to_host")
ONLY_PLAIN = ("out", "in_place")
"""The modes to skip where a binding picks its own overload."""


def places(view: View) -> Array:
    """Return the position in its buffer of each element of a view."""
    sizes, strides, offset = view
    return np.asarray(offset + sum(map(np.multiply, np.indices(sizes), strides)), int)


def copied(source: Array, target: Array, views: tuple[View, View], **_: Any) -> Array:
    result = target.copy()
    result[places(views[1])] = source[places(views[0])]
    return result


def torch_copy(copy: Callable[..., Any], t: Any, source: Any, target: Any, **attrs: Any) -> Any:
    """Return the target's whole buffer, so that a write outside the view shows."""
    if attrs["route"] == "to_device":
        source = source.cpu().to(attrs.get("host_dtype", source.dtype))
    if attrs["route"] == "to_host":
        target = target.cpu()
    copy(t, source.as_strided(*attrs["views"][0]), target.as_strided(*attrs["views"][1]))
    if "then" not in attrs:
        return target
    # A call counts for the dtype of its target, so a copy to another dtype follows one that stays in the case's.
    wider = t.empty(SIZE, dtype=attrs["then"], device="cpu" if attrs["route"] == "to_device" else target.device)
    copy(t, target, wider)
    return wider


def copy_samples(dtype: DType) -> Iterator[Sample]:
    buffers = tensor(SIZE), tensor(SIZE, low=10, high=20)
    if dtype is DType.BOOL:
        buffers = tensor(SIZE), tensor(SIZE)
    for route in ROUTES:
        for name, views in LAYOUTS.items():
            yield sample(f"{name}_{route}", *buffers, views=views, route=route)
        for name, views in EDGE_LAYOUTS.items():
            yield sample(f"{name}_{route}", *buffers, views=views, route=route).edge()
    if dtype in HIGH_BIT:  # a device without this dtype may keep it in a narrower one
        wide = tensor(values=np.arange(SIZE) + HIGH_BIT[dtype])
        for route in ROUTES:
            yield sample(f"wide_integers_{route}", wide, buffers[1], views=(GAPS, SHIFTED), route=route).edge()
    # Every device holds these three dtypes. Only the host is sure to hold fp64.
    for other in (DType.FP32, DType.INT64, DType.BOOL) if dtype is not DType.BOOL else ():
        source = tensor(SIZE, low=0, high=9, dtype=other)
        for route in ROUTES if other is not dtype else ():
            yield sample(f"from_{other}_{route}", source, buffers[1], views=(GAPS, SHIFTED), route=route)
    dense = partial(sample, views=(SHIFTED, DENSE))
    if dtype not in (DType.FP64, DType.BOOL):
        yield dense("from_host_fp64", *buffers, route="to_device", host_dtype=DType.FP64)
        yield dense("to_host_fp64", *buffers, route="to_device", then=DType.FP64)
    if dtype is not DType.FP32:
        yield dense("to_fp32", *buffers, route="on_device", then=DType.FP32)


def copy_op(kernel: str, copy: Callable[..., Any]) -> Op:
    return Op(
        kernel,
        copied,
        copy_samples,
        dtypes=REALS,
        torch=Aten(kernel, partial(torch_copy, copy)),
        out=lambda dtype, then=None, **_: then or dtype,
        skip_modes=ONLY_PLAIN,
        domain=None,
        traits=Traits(writes=[1], about_layout=True),
    )


def torch_copy_and_resize(t: Any, source: Any, target: Any, view: View) -> Any:
    """The CPU fallback calls this, to put a result from the host into an `out` argument."""
    resizable = target.clone()
    t.ops.aten._copy_from_and_resize(source.cpu().as_strided(*view), resizable)
    return resizable


def viewed(x: Array, *_: Array, view: View, **__: Any) -> Array:
    return np.asarray(x[places(view)])


def zeroed(x: Array, view: View) -> Array:
    return copied(np.zeros_like(x), x, (view, view))


def torch_zero(t: Any, x: Any, view: View) -> Any:
    x.as_strided(*view).zero_()
    return x


def paddle_view(p: Any, x: Any, view: View) -> Any:
    return p.as_strided(x, view[0], view[1], view[2] * x.element_size())  # Paddle's offset is in bytes


def paddle_set(p: Any, x: Any, view: View) -> Any:
    return x.clone().set_(x, view[0], view[1], view[2] * x.element_size())


def paddle_strided_copy(p: Any, source: Any, target: Any, views: tuple[View, View]) -> Any:
    paddle_view(p, target, views[1]).copy_(paddle_view(p, source, views[0]), True)
    return target


VIEWS = {"offset": SHIFTED, "transposed": TRANSPOSED, "gaps": GAPS}
VIEW_SAMPLES = [sample(name, tensor(SIZE), view=view) for name, view in VIEWS.items()]
moving = partial(Op, dtypes=REALS, domain=Domain(accuracy="exact"))
in_eager = partial(moving, skip_modes=GRAPH_MODES, traits=Traits(about_layout=True))
"""A graph has no views, and places its own copies."""
WHOLE_TENSORS = [usual for usual in shapes(sample("matrix", tensor(5, 16))) if not usual.is_strided]

OPS = [
    copy_op("copy", lambda t, source, target: target.copy_(source)),
    copy_op("_copy_from", lambda t, source, target: t.ops.aten._copy_from(source, target)),
    moving(
        "_copy_from_and_resize",
        viewed,
        [
            sample("into_empty", tensor(SIZE), tensor(0), view=DENSE),
            *(usual.given(tensor(3, 4)) for usual in VIEW_SAMPLES),
        ],
        torch=Aten("_copy_from_and_resize", torch_copy_and_resize),
        skip_modes=ONLY_PLAIN,
    ),
    moving(
        "zero",
        zeroed,
        VIEW_SAMPLES,
        torch=Aten("zero", torch_zero),
        skip_modes=ONLY_PLAIN,
        traits=Traits(writes=[0], indirect=True, about_layout=True),
    ),
    moving(
        "_local_scalar_dense",
        viewed,
        [sample(f"element{at}", tensor(4, values=[1, 0, 7.3, 100]), view=([], [], at)) for at in range(4)],
        torch=Aten(
            "_local_scalar_dense",
            lambda t, x, view: t.tensor(t.ops.aten._local_scalar_dense(x.as_strided(*view)), dtype=x.dtype),
        ),
        traits=Traits(indirect=True, about_layout=True),
    ),
    moving(
        "_efficientzerotensor",
        np.zeros_like,
        [sample("matrix", tensor(3, 4))],
        torch=Aten(
            "_efficientzerotensor",
            lambda t, x: t._efficientzerotensor(x.shape, dtype=x.dtype, device=x.device).clone(),
        ),
        domain=None,
    ),
    # For an input on the host, Paddle would pick the CPU's kernel.
    in_eager("memcpy_h2d", np.copy, WHOLE_TENSORS, paddle=lambda p, x: p._C_ops.memcpy_h2d(x, 1)),
    in_eager("memcpy_d2h", np.copy, WHOLE_TENSORS, paddle=lambda p, x: p._C_ops.memcpy_d2h(x, 0)),
    in_eager("as_strided", viewed, VIEW_SAMPLES, paddle=paddle_view),
    in_eager("set", viewed, VIEW_SAMPLES, paddle=paddle_set),
    in_eager(
        "view_shape", lambda x: x.reshape(4, -1), WHOLE_TENSORS[:1], paddle=lambda p, x: p.view(x, [4, 20]), domain=None
    ),
    in_eager("contiguous", viewed, VIEW_SAMPLES[1:], paddle=lambda p, x, view: paddle_view(p, x, view).contiguous()),
    in_eager(
        "strided_copy",
        copied,
        [sample(name, tensor(SIZE), tensor(SIZE), views=LAYOUTS[name]) for name in ("to_gaps", "to_transposed")],
        paddle=paddle_strided_copy,
        traits=Traits(writes=[1], about_layout=True),
    ),
]
