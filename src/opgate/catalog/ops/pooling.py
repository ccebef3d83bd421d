"""Pooling over windows of an image or a volume."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from opgate.catalog import QUANTISED, Array, Aten, Case, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.entry import Generated
from opgate.catalog.generate.shapes import LONG, LONGEST
from opgate.catalog.ops.convolution import Ints, layout
from opgate.catalog.ranges import FLAG


def spans(size: int, kernel: int, stride: int, padding: int, ceil: bool, adaptive: bool) -> list[tuple[int, int]]:
    """Where each window starts and ends along one axis, padding included. If `adaptive`, there are `kernel` of them."""
    if adaptive:
        return [(n * size // kernel, -(-(n + 1) * size // kernel)) for n in range(kernel)]
    starts = range(-padding, size + padding - kernel + (stride if ceil else 1), stride)
    # A last window that would begin beyond the input has nothing to pool.
    return [(start, min(start + kernel, size + padding)) for start in starts if start < size]


def windows(
    sizes: Ints, kernel: Ints, stride: Ints, padding: Ints, ceil: bool, adaptive: bool
) -> tuple[list[int], Iterator[tuple[tuple[Any, ...], int]]]:
    """The output's sizes, and for each window its index and its volume with the padding."""
    axes = [spans(*each, ceil, adaptive) for each in zip(sizes, kernel, stride, padding, strict=True)]
    found = (((..., *(slice(max(a, 0), b) for a, b in at)), math.prod(b - a for a, b in at)) for at in product(*axes))
    return [len(each) for each in axes], found


def pool(x: Array, kind: str, exclusive: bool, last: bool, **window: Any) -> Array:
    x = np.moveaxis(x, -1, 1) if last else x
    (counts, found), space = windows(x.shape[2:], **window), tuple(range(2, x.ndim))
    if kind == "max":
        values = [x[index].max(space) for index, _ in found]
    else:
        values = [x[index].mean(space) if exclusive else x[index].sum(space) / volume for index, volume in found]
    out = np.stack(values, -1).reshape(*x.shape[:2], *counts)
    return np.moveaxis(out, 1, -1) if last else out


def max_with_index(x: Array, kind: str, exclusive: bool, last: bool, **window: Any) -> tuple[Array, Array]:
    """An index counts through one channel of the input."""
    counts, found = windows(x.shape[2:], **window)
    places, flat = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:]), x.reshape(*x.shape[:2], -1)
    members = [places[index].ravel() for index, _ in found]
    best = np.stack([each[flat[..., each].argmax(-1)] for each in members], -1)
    return np.take_along_axis(flat, best, -1).reshape(*x.shape[:2], *counts), best.reshape(*x.shape[:2], *counts)


def kernel_attrs(
    x: Any,
    kind: str,
    kernel: Ints,
    stride: Ints,
    padding: Ints,
    ceil: bool,
    exclusive: bool,
    adaptive: bool,
    last: bool,
) -> dict[str, Any]:
    """In the order in which the kernel takes them."""
    return {
        "ksize": kernel,
        "strides": stride,
        "paddings": padding,
        "ceil_mode": ceil,
        "exclusive": exclusive,
        "data_format": layout(x, last),
        "pooling_type": kind,
        "global_pooling": False,
        "adaptive": adaptive,
        "padding_algorithm": "EXPLICIT",
    }


def paddle_pool(p: Any, x: Any, **attrs: Any) -> Any:
    return getattr(p._C_ops, f"pool{x.ndim - 2}d")(x, *kernel_attrs(x, **attrs).values())


def old_pool(add: Any, x: Any, **attrs: Any) -> Any:
    return add("pool2d", X=x, is_test=True, **kernel_attrs(x, **attrs))


def functional(module: Any, x: Any, kind: str, kernel: Ints, adaptive: bool, options: dict[str, Any], **at: Any) -> Any:
    """Both frameworks name these functions, and their first arguments, alike."""
    function = getattr(module.nn.functional, f"{'adaptive_' * adaptive}{kind}_pool{len(kernel)}d")
    if adaptive:
        return function(x, kernel, **options)
    return function(x, kernel, at["stride"], at["padding"], ceil_mode=at["ceil"], **options)


def torch_pool(t: Any, x: Any, exclusive: bool, last: bool, **attrs: Any) -> Any:
    if attrs["adaptive"] and attrs["kind"] == "avg":  # the public function takes a mean for an output of one pixel
        return getattr(t.ops.aten, f"_adaptive_avg_pool{x.ndim - 2}d")(x, attrs["kernel"])
    options = {"count_include_pad": not exclusive} if attrs["kind"] == "avg" else {}
    out = functional(t, x.movedim(-1, 1) if last else x, options=options, **attrs)
    return out.movedim(1, -1) if last else out


def case(kind: str, name: str, shape: Ints, kernel: Ints, **attrs: Any) -> Sample:
    plain = {"stride": kernel, "padding": [0] * len(kernel), "ceil": False, "exclusive": True}
    plain |= {"adaptive": False, "last": False}
    return sample(f"{kind}_{name}", tensor(*shape, distinct=True), kind=kind, kernel=kernel, **plain | attrs)


def planes(kind: str) -> list[Sample]:
    make = partial(case, kind)
    first = make("tiled", (2, 2, 4, 4), [2, 2])
    edges = [
        make("ceil", (1, 2, 5, 4), [2, 3], stride=[2, 2], ceil=True),
        make("whole", (1, 2, 3, 4), [3, 4]),
        make("channels_last", (1, 4, 3, 2), [2, 2], stride=[2, 1], last=True),
        make("off_width", (1, 19, 2, 3), [2, 2], stride=[1, 1]).forward_only(),
        make("empty_batch", (0, 2, 4, 4), [2, 2]),
    ]
    overlapping = make("overlapping", (1, 2, 4, 5), [3, 2], stride=[2, 1], padding=[1, 1])
    return [first, overlapping, *(each.edge() for each in edges), first.strided()]


def volumes(kind: str) -> list[Sample]:
    return [
        case(kind, "overlapping", (1, 2, 3, 4, 2), [2, 3, 1], stride=[1, 2, 1], padding=[1, 1, 0]),
        case(kind, "ceil", (1, 1, 3, 2, 5), [2, 2, 2], ceil=True).edge(),
    ]


def adaptive(kind: str, rank: int) -> list[Sample]:
    make = partial(case, kind, adaptive=True)
    if rank == 3:
        return [make("adaptive", (1, 2, 3, 2, 4), [2, 1, 3])]
    return [make("adaptive", (1, 2, 4, 6), [2, 2]), make("adaptive_uneven", (1, 2, 5, 4), [3, 3]).edge()]


MAXIMA = [*planes("max"), sample("max_negative", tensor(1, 1, 3, 3, high=-1, distinct=True), **planes("max")[1].attrs)]
MEANS = [
    *planes("avg"),
    case("avg", "inclusive", (1, 2, 3, 4), [3, 2], stride=[2, 1], padding=[1, 1], exclusive=False).edge(),
    case(
        "avg", "inclusive_ceil", (1, 1, 4, 4), [3, 3], stride=[2, 2], padding=[1, 1], exclusive=False, ceil=True
    ).edge(),
]


def fits(case: Case) -> bool:
    """A window must fit into the input, and at most half of it may be padding. Each costs the reference time."""
    attrs = case.sample.attrs
    axes = zip(case.values[0].shape[2:], attrs["kernel"], attrs["padding"], strict=True)
    is_cheap = case.values[0].size < 1000 or case.sample.long_axis > 0  # a resized sample's cost is counted
    return is_cheap and all(2 * padding <= kernel <= size for size, kernel, padding in axes)


def divides_evenly(case: Case) -> bool:
    return not np.mod(case.values[0].shape[2:], case.sample.attrs["kernel"]).any()


def large_windows(base: Case) -> Iterator[Sample]:
    """Each mean is a long sum: of positive values, and of more ones than fp16 can count."""
    attrs = base.sample.attrs
    if attrs["kind"] == "max" or not base.dtype.is_float:
        return
    rank = len(attrs["kernel"])
    for name, count, low, high in (("long", LONG, 0.5, 1.5), ("longest", LONGEST, 1, 1)):
        window = [math.ceil(count ** (1 / rank))] * rank
        kernel = [*[1] * (rank - 1), 2] if attrs["adaptive"] else window
        shape = (1, 2, *window[:-1], 2 * window[-1])
        image = tensor(*shape, low=low, high=high)
        made = sample(f"{name}_window", image, kernel=kernel, stride=kernel, padding=[0] * rank)
        yield replace(made, generated=Generated.LENGTH, has_gradient=name == "long")


def domain(samples: Sequence[Sample]) -> Domain:
    rank = len(samples[0].attrs["kernel"])

    def squares(*sizes: int) -> list[list[int]]:
        return [[size] * rank for size in sizes]

    if samples[0].attrs["adaptive"]:
        # oneDNN declines windows of several sizes, so only an entry that has such a sample gets more.
        is_uneven = any("uneven" in each.name for each in samples)
        where = None if is_uneven else divides_evenly
        return Domain(shapes="sizes", attrs={"kernel": squares(1, 2)}, where=where, corners=large_windows)
    attrs = {"kernel": squares(1, 2, 3), "stride": squares(1, 2, 3), "padding": squares(0, 1)}
    return Domain(shapes="sizes", attrs={**attrs, "ceil": FLAG, "exclusive": FLAG}, where=fits, corners=large_windows)


def aten(kernel: str) -> Aten:
    return Aten(kernel, torch_pool, grad=f"{kernel}_backward")


def pool_op(name: str, samples: Sequence[Sample], kernel: str) -> Op:
    return Op(name, pool, samples, paddle=paddle_pool, torch=aten(kernel), grad=True, domain=domain(samples))


def with_index_op(rank: int, samples: Sequence[Sample]) -> Op:
    return Op(
        f"max_pool{rank}d_with_index",
        max_with_index,
        samples,
        paddle=partial(functional, options={"return_mask": True}),
        grad=True,
        out=lambda dtype, **_: (dtype, DType.INT32),
        domain=domain(samples),
    )


def root_of_squares(x: Array, kernel: Ints, stride: Ints, **attrs: Any) -> Array:
    return np.asarray(np.sqrt(pool(x * x, kernel=kernel, stride=stride, **attrs) * math.prod(kernel)))


def torch_with_index(t: Any, x: Any, exclusive: bool, last: bool, **attrs: Any) -> Any:
    return functional(t, x, options={"return_indices": True}, **attrs)


def torch_with_index_op(kernel: str, samples: Sequence[Sample]) -> Op:
    """torch's indices are int64, and Paddle's int32."""
    renamed = [replace(each, name=f"{each.name}_indices") for each in samples]
    return Op(kernel, max_with_index, renamed, torch=Aten(kernel, torch_with_index), domain=domain(samples))


OPS = [
    pool_op("pool2d", MAXIMA, "max_pool2d_with_indices"),
    pool_op("pool2d", MEANS, "avg_pool2d"),
    pool_op("pool2d", adaptive("avg", 2)[:1], "_adaptive_avg_pool2d"),
    # oneDNN has only windows of one size, and declines the others.
    replace(
        pool_op("pool2d", adaptive("avg", 2)[1:], "_adaptive_avg_pool2d"),
        skip_modes=["onednn:static", "onednn:to_static", "onednn:inference"],
    ),
    Op("pool2d", pool, planes("max")[:6], dtypes=QUANTISED, old_ir=old_pool),
    Op(
        "pool2d",
        lambda x, **attrs: np.rint(pool(x, **attrs)),
        planes("avg")[:6],
        dtypes=QUANTISED,
        old_ir=old_pool,
        steps=1,
    ),
    pool_op("pool3d", volumes("max"), "max_pool3d_with_indices"),
    pool_op("pool3d", volumes("avg"), "avg_pool3d"),
    pool_op("pool3d", adaptive("avg", 3), "_adaptive_avg_pool3d"),
    Op(
        "lp_pool2d",
        root_of_squares,
        [case("avg", "squares", (1, 2, 4, 6), [2, 3])],
        paddle=lambda p, x, kernel, stride, **_: p.nn.functional.lp_pool2d(x, 2.0, kernel, stride),
        grad=True,
        domain=Domain(corners=large_windows),
    ),
    with_index_op(2, [*planes("max")[:3], *adaptive("max", 2)]),
    with_index_op(3, [*volumes("max"), *adaptive("max", 3)]),
    torch_with_index_op("max_pool2d_with_indices", planes("max")[:3]),
    torch_with_index_op("max_pool3d_with_indices", volumes("max")),
    torch_with_index_op("adaptive_max_pool2d", adaptive("max", 2)),
    torch_with_index_op("adaptive_max_pool3d", adaptive("max", 3)),
    *(
        Op(f"adaptive_max_pool{n}d", pool, adaptive("max", n), torch=aten(f"adaptive_max_pool{n}d"), grad=True)
        for n in (2, 3)
    ),
]
