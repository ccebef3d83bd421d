"""Padding, resizing, sampling, pooling and convolutions, as only torch has them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, NUMBERS, Array, Case, Domain, DType, Op, Sample, sample, tensor
from opgate.catalog.aten import aten_op
from opgate.catalog.ops.convolution import Ints, conv, conv_transpose, fused
from opgate.catalog.ops.indexing import at
from opgate.catalog.ops.interpolation import CUBIC, FRACTIONAL_SCALES, ON_POSITIONS, many_copies, sizes
from opgate.catalog.ops.pooling import adaptive, large_windows, pool
from opgate.catalog.ranges import EXACT, FLAG


def with_gradient(name: str, *arguments: Any, **options: Any) -> Op:
    return aten_op(name, *arguments, grad=f"{name}_backward", **options)


def pad_op(name: str, mode: Any, rank: int) -> Op:
    """`widths` has the sizes before and after each axis, from the last."""

    def reference(x: Array, widths: Ints) -> Array:
        pairs = np.reshape(widths, (-1, 2))[::-1].tolist()
        return np.asarray(np.pad(x, [(0, 0)] * (x.ndim - rank) + pairs, mode))

    first = sample("batched", tensor(2, 2, *(3, 4)[-rank:]), widths=[3, 1, 0, 2][: 2 * rank])
    single = sample("single", tensor(2, *(3, 4)[-rank:]), widths=[1, 2, 1, 1][: 2 * rank]).edge()
    return with_gradient(f"{name}_pad{rank}d", reference, [first, single, first.strided()], dtypes=NUMBERS)


def cubic(distance: Array, slope: float) -> Array:
    near = (slope + 2) * distance**3 - (slope + 3) * distance**2 + 1
    return np.where(distance <= 1, near, np.where(distance < 2, slope * (distance - 1) * (distance - 2) ** 2, 0))


FILTERS: dict[str, Callable[[Array], Array]] = {
    "bilinear": lambda distance: np.maximum(1 - distance, 0),
    "bicubic": partial(cubic, slope=-0.5),
    "lanczos": lambda distance: np.sinc(distance) * np.sinc(distance / 3) * (distance < 3),
}


@cache
def resizing(mode: str, old: int, new: int, scale: float) -> Array:
    """A filter is as much wider as the image shrinks, and its weights within the image add up to 1."""
    stretched = old * scale or new
    centres = (np.arange(new) + 0.5) * old / stretched
    if mode == "nearest":
        return np.asarray(np.eye(old)[centres.astype(int)])
    shares = FILTERS[mode](np.abs(np.arange(old) + 0.5 - centres[:, None]) / max(old / stretched, 1))
    return np.asarray(shares / shares.sum(1, keepdims=True))


def resize(mode: str, x: Array, size: Ints, corners: bool = False, refit: bool = False, **scales: float) -> Array:
    """All axes have one scale. With `refit`, the pixels are spaced by the size, and not by that scale."""
    scale = 0 if refit else scales.get("scale0", 0)
    for axis, new in enumerate(size, 2):
        x = (x.swapaxes(axis, -1) @ resizing(mode, x.shape[axis], new, scale).T).swapaxes(axis, -1)
    return x


def resize_corners(base: Case) -> Iterator[Sample]:
    space = base.shapes[0][2:]
    for name, scale in FRACTIONAL_SCALES.items():
        scales = {f"scale{axis}": scale for axis in range(len(space))}
        yield sample(name, *base.sample.inputs, size=[int(size * scale) for size in space], **scales)
    yield many_copies(base)


def resize_domain(mode: str) -> Domain:
    """The reference multiplies every pixel by a weight, and most weights are 0, so it takes no special values."""
    return Domain(special=False, corners=resize_corners, conventions=[partial(resize, mode, refit=True)])


def nearest_exact(rank: int) -> Op:
    """No pixel's centre lies between two others, where rounding would choose."""
    drawn = sample("uneven", tensor(1, 2, *(3, 5, 3)[:rank]), size=[4, 3, 5][:rank])
    domain = resize_domain("nearest")
    return with_gradient(f"_upsample_nearest_exact{rank}d", partial(resize, "nearest"), drawn, domain=domain)


def antialiased(mode: str) -> Op:
    drawn = sample("shrunk_and_enlarged", tensor(1, 2, 7, 3), size=[3, 4], corners=False)
    domain = replace(resize_domain(mode), attrs={"size": sizes})
    return with_gradient(f"_upsample_{mode}2d_aa", partial(resize, mode), drawn, domain=domain, traits=ON_POSITIONS)


def sampling(grid: Array, size: int, mode: int, padding: int, corners: bool) -> Array:
    """The weight of each pixel along one axis, for each point. `mode` and `padding` have torch's numbers."""
    low, length = (0, size - 1) if corners else (-0.5, size)

    def inside(places: Array) -> Array:
        if padding == 2:  # mirrored
            places = low + length - np.abs((places - low) % (2 * length) - length)
        return (places.clip(0, size - 1) if padding else places)[..., None]

    places = low + (grid + 1) / 2 * length
    pixels = np.arange(size)
    if mode == 0:
        return FILTERS["bilinear"](np.abs(inside(places) - pixels))
    if mode == 1:
        return np.asarray(np.rint(inside(places)) == pixels)
    taps = np.floor(places)[..., None] + np.arange(-1, 3)
    return np.asarray((cubic(np.abs(places[..., None] - taps), CUBIC)[..., None] * (inside(taps) == pixels)).sum(-2))


def grid_sample(x: Array, grid: Array, **attrs: Any) -> Array:
    """A point's coordinates begin with the last axis."""
    axes = "dhw"[5 - x.ndim :]
    weights = [sampling(grid[..., -1 - n], size, **attrs) for n, size in enumerate(x.shape[2:])]
    return np.asarray(np.einsum(f"nc{axes},{','.join(f'n...{axis}' for axis in axes)}->nc...", x, *weights))


def holds_its_positions(case: Case) -> bool:
    """A kernel turns coordinates into positions in its own dtype, and 16 bits hold sixteenths only of small ones."""
    return case.dtype in (DType.FP32, DType.FP64) or max(case.shapes[0][2:]) <= 16


def grid_op(rank: int) -> Op:
    """The coordinates are odd sixteenths: exact in 16 bits, off the kinks, and some of them outside."""
    shape = (2, 3, 1, 2)[: rank + 1]
    grid = tensor(*shape, rank, values=np.resize([-19, 5, 11, -3, 21, -9, 1, 13, -7, 17, -13], (*shape, rank)) / 16)
    inputs = tensor(2, 2, *(2, 3, 4)[-rank:]), grid
    samples = [
        sample("linear", *inputs, mode=0, padding=0, corners=False),
        sample("mirrored", *inputs, mode=0, padding=2, corners=True),
        sample("nearest", *inputs, mode=1, padding=1, corners=False).forward_only(),
        *[sample("cubic", *inputs, mode=2, padding=1, corners=False)] * (rank == 2),
    ]
    domain = Domain(special=False, attrs={"padding": (0, 1, 2), "corners": FLAG}, where=holds_its_positions)
    return with_gradient(f"grid_sampler_{rank}d", grid_sample, samples, domain=domain, traits=ON_POSITIONS)


def fractional_pool(x: Array, shifts: Array, kernel: Ints, size: Ints) -> tuple[Array, Array]:
    """The windows begin at rounded multiples of a fraction. A channel has the same shift along each axis here."""
    places = np.arange(x[0, 0].size).reshape(x.shape[2:])
    best = np.zeros((*x.shape[:2], *size), int)
    for index in np.ndindex(best.shape):
        shift = shifts[index[:2]][0]
        window = []
        for step, old, width, new in zip(index[2:], x.shape[2:], kernel, size, strict=True):
            fraction = (old - width) / (new - 1)
            start = old - width if step == new - 1 else int((step + shift) * fraction) - int(shift * fraction)
            window.append(slice(start, start + width))
        best[index] = places[tuple(window)].flat[x[index[:2]][tuple(window)].argmax()]
    planes = x.reshape(*x.shape[:2], -1)
    return np.take_along_axis(planes, best.reshape(*x.shape[:2], -1), 2).reshape(best.shape), best


def fractional_op(rank: int) -> Op:
    shifts = tensor(values=[[[0.125] * rank, [0.75] * rank]], grad=False)
    x = tensor(1, 2, *(7, 4, 3)[:rank], distinct=True)
    return with_gradient(
        f"fractional_max_pool{rank}d",
        fractional_pool,
        sample("shifted", x, shifts, kernel=[2, 2, 1][:rank], size=[3, 2, 2][:rank]),
        lambda t, x, shifts, kernel, size: getattr(t.ops.aten, f"fractional_max_pool{rank}d")(x, kernel, size, shifts),
        domain=Domain(special=False, where=lambda case: np.unique(case.values[0]).size == case.values[0].size),
    )


def unpool(x: Array, places: Array, size: Ints, **_: Ints) -> Array:
    planes = np.zeros((*x.shape[:2], np.prod(size)))
    np.put_along_axis(planes, places.reshape(*x.shape[:2], -1), x.reshape(*x.shape[:2], -1), 2)
    return planes.reshape(*x.shape[:2], *size)


def adaptive_into(rank: int) -> Op:
    def call(t: Any, x: Any, kernel: Ints, **_: Any) -> Any:
        return getattr(t.ops.aten, f"adaptive_avg_pool{rank}d").out(x, kernel, out=x.new_empty(0))

    return aten_op(
        f"adaptive_avg_pool{rank}d.out", pool, adaptive("avg", rank), call, domain=Domain(corners=large_windows)
    )


def convolution(name: str, rank: int, *arguments: str, grad: str | None = None, back: bool = False) -> Op:
    """One of the kernels behind `convolution`. `arguments` are those that it takes after the input and the filter."""
    kernel, ones = [2, 3, 2][:rank], [1] * rank
    given = {"kernel": kernel, "stride": [2, 1, 1][:rank], "padding": [0, 1, 0][:rank], "transposed": back}
    given |= {"dilation": [1, 2, 1][:rank] if "dilation" in arguments else ones, "extra": [0] * rank, "groups": 1}
    attrs: dict[str, Any] = {key: given[key] for key in ("stride", "dilation", "groups")}
    padding = np.repeat([0, 1, 0][:rank], 2)

    def call(t: Any, x: Any, weight: Any, bias: Any) -> Any:
        return getattr(t.ops.aten, name)(x, weight, *(given.get(argument, bias) for argument in arguments))

    reference = partial(fused, conv_transpose if back else conv, padding=padding, last=False, **attrs)
    drawn = sample("biased", tensor(2, 2, *(4, 4, 2)[:rank]), tensor(*(2, 3) if back else (3, 2), *kernel), tensor(3))
    domain = Domain(values=[(-1e9, 1e9)], special=False)  # the reference sums integers as floats
    # Kernels add the gradient's terms up in the narrow float.
    return aten_op(name, reference, drawn, call, grad=grad, dtypes=(*FLOATS, DType.INT64), domain=domain, slack=2)


def shuffled(x: Array, groups: int) -> Array:
    return x[:, np.arange(x.shape[1]).reshape(groups, -1).T.ravel()]


PLAIN = ("kernel", "bias", "stride", "padding")
OVERRIDEABLE = (*PLAIN[1:], "dilation", "transposed", "extra", "groups")
PLACES = [[[[5, 2], [8, 15]], [[0, 7], [13, 10]]]]
UNPOOLED: list[Sample] = [
    sample("planes", tensor(1, 2, 2, 2), at(PLACES), size=[4, 4]),
    sample("volumes", tensor(1, 1, 2, 2, 2), at([PLACES]), size=[2, 2, 4], stride=[1, 1, 2], padding=[0, 0, 0]),
]

OPS = [
    *(pad_op("reflection", "reflect", rank) for rank in (1, 2)),
    *(pad_op("replication", "edge", rank) for rank in (1, 2)),
    *map(nearest_exact, (1, 2, 3)),
    *map(antialiased, FILTERS),
    *map(grid_op, (2, 3)),
    *map(fractional_op, (2, 3)),
    *map(adaptive_into, (2, 3)),
    aten_op(
        "adaptive_avg_pool3d_backward",
        lambda pooled, x: np.kron(pooled, np.full((1, 2, 2), 1 / 4)),
        sample("even", tensor(1, 2, 2, 1, 2), tensor(1, 2, 2, 2, 4)),
        lambda t, pooled, x: t.ops.aten.adaptive_avg_pool3d_backward(pooled, x, grad_input=t.empty_like(x)),
    ),
    aten_op("max_unpool2d", unpool, UNPOOLED[0], domain=EXACT),
    aten_op("max_unpool3d", unpool, UNPOOLED[1], domain=EXACT),
    aten_op("native_channel_shuffle", shuffled, sample("images", tensor(2, 6, 2, 1), groups=2), dtypes=NUMBERS),
    convolution("convolution_overrideable", 2, *OVERRIDEABLE, grad="convolution_backward_overrideable"),
    convolution("_slow_conv2d_forward", 2, *PLAIN, grad="_slow_conv2d_backward"),
    convolution("slow_conv3d_forward", 3, *PLAIN),
    *(convolution(f"slow_conv_dilated{rank}d", rank, *PLAIN, "dilation") for rank in (2, 3)),
    *(convolution(f"slow_conv_transpose{rank}d", rank, *PLAIN, "extra", "dilation", back=True) for rank in (2, 3)),
]
