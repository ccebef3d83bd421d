"""Resizing of lines, images and volumes. Each is a matrix of weights applied along every spatial axis."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from opgate.catalog import FLOATS, NUMBERS, Array, Aten, Case, Domain, DType, Op, Sample, Traits, sample, tensor
from opgate.catalog.entry import Generated
from opgate.catalog.generate.shapes import LONG
from opgate.catalog.ops.convolution import Ints
from opgate.catalog.ranges import FLAG

CUBIC = -0.75
"""The slope of Keys's cubic at a distance of 1, as both frameworks choose it."""
FRACTIONAL_SCALES = {"scale_to_same_size": 1.125, "scale_to_twice_the_size": 2.125, "scale_to_half_the_size": 0.5625}
"""Kernels have shortcuts for these sizes, which ignore the scale. A gradient's kernel may lack the same shortcut."""


@cache
def weights(mode: str, old: int, new: int, corners: bool, scale: float) -> Array:
    """`corners` aligns the centres of the outermost pixels, and not their outer edges."""
    stretched = old * scale or new
    if mode == "nearest":
        return np.asarray(np.eye(old)[(np.arange(new) * old // stretched).astype(int)])
    at = np.linspace(0, old - 1, new) if corners else (np.arange(new) + 0.5) * old / stretched - 0.5
    taps = np.arange(-2, old + 2)
    d = np.abs(at[:, None] - taps)
    if mode == "bicubic":
        near, far = (CUBIC + 2) * d**3 - (CUBIC + 3) * d**2 + 1, CUBIC * (d - 1) * (d - 2) ** 2
        shares = np.where(d <= 1, near, np.where(d < 2, far, 0))
    else:
        shares = np.maximum(1 - d, 0)
    return np.asarray(shares @ np.eye(old)[taps.clip(0, old - 1)])  # beyond the border, its pixel repeats


def resize(x: Array, mode: str, size: Ints, corners: bool, last: bool, scale: float, refit: bool = False) -> Array:
    """A `scale` decides the size. With `refit`, the pixels are then spaced by that size, and not by the scale."""
    for axis, wanted in enumerate(size, 1 if last else 2):
        old = x.shape[axis]
        matrix = weights(mode, old, int(old * scale) if scale else wanted, corners, 0 if refit else scale)
        x = (x.swapaxes(axis, -1) @ matrix.T).swapaxes(axis, -1)
    return x


def is_resizable(case: Case) -> bool:
    """Nothing may shrink to no pixels, and the nearest pixel has no corners to align."""
    attrs = case.sample.attrs
    has_pixels = not attrs["scale"] or min(case.values[0].shape[2:]) * attrs["scale"] >= 1
    return has_pixels and not (attrs["corners"] and attrs["mode"] == "nearest")


def sizes(shape: tuple[int, ...]) -> list[list[int]]:
    space = shape[2:]
    return [[1] * len(space), [1, *space[1:]], [7] * len(space), [size + 1 for size in space]]


def many_copies(base: Case) -> Sample:
    """Return a sample with so few pixels in, and so many out, that each element of its gradient is a long sum."""
    rank = len(base.shapes[0]) - 2
    side = math.ceil(LONG ** (1 / rank))
    made = sample("long_copies", tensor(1, 1, *[2] * rank, low=0.5, high=1.5), size=[2 * side] * rank)
    return replace(made, generated=Generated.LENGTH)


def resize_corners(base: Case) -> Iterator[Sample]:
    rank = len(base.shapes[0]) - 2
    for name, scale in FRACTIONAL_SCALES.items():
        yield sample(name, tensor(1, 1, *[4] * rank), scale=scale)
    if base.dtype.is_float:
        yield many_copies(base)


RESIZING = Domain(
    special=False,  # the reference multiplies every pixel by a weight, and most weights are 0
    attrs={"size": sizes, "scale": (0, 0, 0.5, 0.75, 1.25, 1.5, 2.5), "corners": FLAG},
    where=is_resizable,
    corners=resize_corners,
    conventions=[partial(resize, refit=True)],
)


def layout(rank: int, last: bool) -> str:
    return f"N{'DHW'[-rank:]}C" if last else f"NC{'DHW'[-rank:]}"


def target(size: Ints, scale: float) -> dict[str, Any]:
    return {"scale_factor": scale} if scale else {"size": size}


def paddle_resize(p: Any, x: Any, mode: str, size: Ints, corners: bool, last: bool, scale: float) -> Any:
    options = {"mode": mode, "align_corners": corners, "data_format": layout(len(size), last)}
    return p.nn.functional.interpolate(x, **target(size, scale), **options)


def torch_resize(t: Any, x: Any, mode: str, size: Ints, corners: bool, last: bool, scale: float) -> Any:
    options = {"mode": mode, "align_corners": None if mode == "nearest" else corners}
    out = t.nn.functional.interpolate(x.movedim(-1, 1) if last else x, **target(size, scale), **options)
    return out.movedim(1, -1) if last else out


def old_resize(
    add: Any, x: Any, mode: str, size: Ints, corners: bool, last: bool, scale: float, v2: bool = False
) -> Any:
    """In the old IR the plain name is the legacy kernel's, and `_v2` the current one's."""
    wanted = {"scale": [scale] * 2 if v2 else scale} if scale else {"out_h": size[0], "out_w": size[1]}
    options = {"interp_method": mode, "align_corners": corners, "align_mode": 0, "data_layout": layout(2, last)}
    return add(f"{mode}_interp" + "_v2" * v2, X=x, **wanted, **options)


def case(mode: str, name: str, shape: Ints, size: Ints, **attrs: Any) -> Sample:
    return sample(name, tensor(*shape), mode=mode, size=size, **{"corners": False, "last": False, "scale": 0} | attrs)


def images(mode: str) -> list[Sample]:
    """Only `thirds` has weights that fp32 cannot hold."""
    make = partial(case, mode)
    first = make("enlarged", (2, 2, 2, 3), [8, 6])
    edges = [
        make("shrunk", (1, 2, 4, 5), [2, 4]),
        make("thirds", (1, 1, 2, 4), [3, 6]),
        make("same_size", (1, 2, 2, 3), [2, 3]),
        make("to_one_pixel", (1, 2, 3, 4), [1, 1]),
        make("channels_last", (1, 2, 3, 2), [4, 6], last=True),
        make("off_width", (1, 19, 2, 2), [4, 4]).forward_only(),
        make("empty_batch", (0, 2, 2, 2), [4, 4]),
        *[make("corners", (1, 2, 2, 3), [5, 5], corners=True)] * (mode != "nearest"),
        # Last, because a kernel that overruns its buffer here would spoil the cases after it.
        make("from_one_pixel", (1, 2, 1, 1), [2, 4]),
    ]
    return [first, make("scaled", (1, 2, 3, 2), [6, 4], scale=2.0), *(each.edge() for each in edges), first.strided()]


def others(mode: str, shape: Ints, size: Ints) -> list[Sample]:
    name = f"{len(size)}d"
    aligned = case(mode, f"{name}_corners", shape, [2 * n - 1 for n in shape[2:]], corners=True).edge()
    return [case(mode, name, shape, size), *[aligned] * (mode != "nearest")]


def aten(kernel: str) -> Aten:
    return Aten(f"upsample_{kernel}", torch_resize, grad=f"upsample_{kernel}_backward")


def resize_op(name: str, samples: Sequence[Sample], kernel: str, dtypes: Sequence[DType] = FLOATS) -> Op:
    return Op(
        name, resize, samples, dtypes=dtypes, paddle=paddle_resize, torch=aten(kernel), grad=True, domain=RESIZING
    )


def current_op(mode: str, dtypes: Sequence[DType]) -> Op:
    """An entry of its own, because an edge sample runs in only one mode of an entry."""
    wanted = ("enlarged", "scaled", "shrunk", "corners", "channels_last")
    samples = [replace(each, name=f"v2_{each.name}") for each in images(mode) if each.name in wanted]
    return Op(f"{mode}_interp", resize, samples, dtypes=dtypes, old_ir=partial(old_resize, v2=True), domain=RESIZING)


ON_POSITIONS = Traits(on_positions=True)
LINE, VOLUME = ((2, 2, 5), [8]), ((1, 2, 2, 3, 2), [4, 6, 8])

ENTRIES = [
    current_op("nearest", NUMBERS),
    current_op("bilinear", FLOATS),
    resize_op("nearest_interp", others("nearest", *VOLUME), "nearest3d"),
    resize_op("nearest_interp", images("nearest"), "nearest2d", NUMBERS),
    resize_op("linear_interp", others("linear", *LINE), "linear1d"),
    resize_op("bilinear_interp", images("bilinear"), "bilinear2d"),
    # An element of these gradients is a sum of dozens of terms, which kernels accumulate in the narrow float.
    replace(resize_op("bicubic_interp", images("bicubic"), "bicubic2d"), slack=2),
    replace(resize_op("trilinear_interp", others("trilinear", *VOLUME), "trilinear3d"), slack=2),
    Op(
        "legacy_nearest_interp",
        resize,
        images("nearest"),
        dtypes=NUMBERS,
        old_ir=old_resize,
        grad=True,
        domain=RESIZING,
    ),
    Op("legacy_bilinear_interp", resize, images("bilinear"), old_ir=old_resize, grad=True, domain=RESIZING),
    Op("upsample_nearest1d", resize, others("nearest", *LINE), torch=aten("nearest1d"), grad=True, domain=RESIZING),
]
OPS = [replace(op, traits=op.traits | ON_POSITIONS) for op in ENTRIES]
