"""Convolutions. A padding is "SAME", or the amounts before and after each spatial axis in turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgate.catalog import QUANTISED, Array, Aten, Case, Domain, DType, Op, Sample, sample, tensor

Ints = Sequence[int]


def margins(padding: Ints | str, sizes: Ints, kernel: Ints, stride: Ints) -> list[tuple[int, int]]:
    if not isinstance(padding, str):
        return list(zip(padding[::2], padding[1::2], strict=True))
    totals = [max(k - 1 - (n - 1) % s, 0) for n, k, s in zip(sizes, kernel, stride, strict=True)]
    return [(total // 2, total - total // 2) for total in totals]


def tap(offset: Ints, counts: Ints, stride: Ints, dilation: Ints) -> tuple[Any, ...]:
    """The index of the elements that one position of the filter meets."""
    axes = zip(offset, counts, stride, dilation, strict=True)
    return (..., *(slice(at * d, at * d + count * s, s) for at, count, s, d in axes))


def grouped(x: Array, axis: int, groups: int) -> Array:
    return x.reshape(*x.shape[:axis], groups, x.shape[axis] // groups, *x.shape[axis + 1 :])


def conv(x: Array, w: Array, stride: Ints, padding: Ints | str, dilation: Ints, groups: int, last: bool) -> Array:
    x, kernel = np.moveaxis(x, -1, 1) if last else x, w.shape[2:]
    edges = margins(padding, x.shape[2:], kernel, stride)
    padded = np.zeros((*x.shape[:2], *(n + a + b for n, (a, b) in zip(x.shape[2:], edges, strict=True))))
    ones = [1] * len(kernel)
    padded[tap([a for a, _ in edges], x.shape[2:], ones, ones)] = x
    axes = zip(padded.shape[2:], kernel, stride, dilation, strict=True)
    counts = [(n - (k - 1) * d - 1) // s + 1 for n, k, s, d in axes]
    padded, w = grouped(padded, 1, groups), grouped(w, 0, groups)
    out = np.zeros((len(x), *w.shape[:2], *counts))
    for at in np.ndindex(kernel):
        out += np.einsum("ngc...,goc->ngo...", padded[tap(at, counts, stride, dilation)], w[(..., *at)])
    out = out.reshape(len(x), groups * w.shape[1], *counts)
    return np.moveaxis(out, 1, -1) if last else out


def conv_transpose(
    x: Array, w: Array, stride: Ints, padding: Ints, dilation: Ints, groups: int, last: bool, extra: int = 0
) -> Array:
    """Each input element adds the filter to the output. `extra` lengthens the output's far sides."""
    x = np.moveaxis(x, -1, 1) if last else x
    counts, kernel = x.shape[2:], w.shape[2:]
    full = [(n - 1) * s + (k - 1) * d + 1 + extra for n, k, s, d in zip(counts, kernel, stride, dilation, strict=True)]
    out = np.zeros((len(x), groups, w.shape[1], *full))
    x, w = grouped(x, 1, groups), grouped(w, 0, groups)
    for at in np.ndindex(kernel):
        out[tap(at, counts, stride, dilation)] += np.einsum("ngc...,gco->ngo...", x, w[(..., *at)])
    kept: tuple[Any, ...] = (..., *map(slice, padding[::2], np.subtract(full, padding[1::2])))
    out = out.reshape(len(x), groups * w.shape[2], *full)[kept]
    return np.asarray(np.moveaxis(out, 1, -1) if last else out)


def fused(
    plain: Callable[..., Array], x: Array, w: Array, bias: Array, *residual: Array, act: str = "", **attrs: Any
) -> Array:
    out = plain(x, w, **attrs)
    out = out + (bias if attrs["last"] else bias.reshape(-1, *[1] * (x.ndim - 2))) + sum(residual)
    return np.asarray(np.maximum(out, 0) if act == "relu" else out)


def quantised(plain: Callable[..., Array], *inputs: Array, scale: float, **attrs: Any) -> Array:
    """With input and filter scales of 1. The result saturates: as uint8 after a relu, and otherwise as int8."""
    return np.clip(np.rint(plain(*inputs, **attrs) * scale), *(0, 255) if attrs.get("act") else (-128, 127))


def layout(x: Any, last: bool) -> str:
    space = "DHW"[5 - x.ndim :]
    return f"N{space}C" if last else f"NC{space}"


def kernel_attrs(x: Any, stride: Ints, padding: Ints | str, dilation: Ints, groups: int, last: bool) -> dict[str, Any]:
    """In the order in which the depthwise kernel takes them."""
    return {
        "strides": stride,
        "paddings": [0] * len(stride) if isinstance(padding, str) else padding,
        "padding_algorithm": padding if isinstance(padding, str) else "EXPLICIT",
        "groups": groups,
        "dilations": dilation,
        "data_format": layout(x, last),
    }


def paddle_conv(p: Any, x: Any, w: Any, last: bool, **attrs: Any) -> Any:
    return getattr(p.nn.functional, f"conv{x.ndim - 2}d")(x, w, data_format=layout(x, last), **attrs)


def paddle_depthwise(p: Any, x: Any, w: Any, **attrs: Any) -> Any:
    return p._C_ops.depthwise_conv2d(x, w, *kernel_attrs(x, **attrs).values())


def paddle_transpose(p: Any, x: Any, w: Any, last: bool, extra: int = 0, **attrs: Any) -> Any:
    function = getattr(p.nn.functional, f"conv{x.ndim - 2}d_transpose")
    return function(x, w, output_padding=extra, data_format=layout(x, last), **attrs)


def old_conv(kind: str, **fixed: Any) -> Callable[..., Any]:
    def bind(add: Any, *inputs: Any, act: str = "", scale: float = 1, extra: int = 0, **attrs: Any) -> Any:
        slots = dict(zip(("Input", "Filter", "Bias", "ResidualData"), inputs, strict=False))
        slots |= {"fuse_activation": act} if act else {}
        slots |= {"fuse_residual_connection": True} if "ResidualData" in slots else {}
        slots |= {"Scale_out": scale} if scale != 1 else {}
        slots |= {"output_padding": [extra] * 2} if extra else {}
        return add(kind, "Output", **slots, **kernel_attrs(inputs[0], **attrs), **fixed)

    return bind


def torch_conv(
    t: Any, x: Any, w: Any, *bias: Any, last: bool, padding: Ints | str, extra: int = 0, back: bool = False, **rest: Any
) -> Any:
    rank, functional = x.ndim - 2, t.nn.functional
    edges = margins(padding, x.shape[1:-1] if last else x.shape[2:], w.shape[2:], rest["stride"])
    x, before = x.movedim(-1, 1) if last else x, [a for a, _ in edges]
    # torch pads both sides alike, so what the far sides have more is added or cut by hand.
    uneven = [n for a, b in reversed(edges) for n in (0, a - b if back else b - a)]
    if back:
        out = getattr(functional, f"conv_transpose{rank}d")(x, w, *bias, padding=before, output_padding=extra, **rest)
        out = functional.pad(out, uneven) if any(uneven) else out
    else:
        x = functional.pad(x, uneven) if any(uneven) else x
        out = getattr(functional, f"conv{rank}d")(x, w, *bias, padding=before, **rest)
    return out.movedim(1, -1) if last else out


def case(name: str, x: Ints, w: Ints, **attrs: Any) -> Sample:
    ones = [1] * (len(x) - 2)
    plain = {"stride": ones, "padding": [0, 0] * len(ones), "dilation": ones, "groups": 1, "last": False}
    return sample(name, tensor(*x), tensor(*w), **plain | attrs)


def edges(*samples: Sample) -> list[Sample]:
    return [each.edge() for each in samples]


def biased(plain: Sample, channels: int, **attrs: Any) -> Sample:
    return plain.given(tensor(channels), **attrs)


def integers(samples: Sequence[Sample], scale: float) -> list[Sample]:
    """The filter is int8 and the bias int32, whatever the input is. Most results stay in range, except in the last."""

    def converted(each: Sample, reach: int) -> Sample:
        x, w, *bias = each.inputs
        # Even weights: on a CPU without VNNI, oneDNN by design halves them so that sums of int8 products fit 16 bits.
        even = 2 * np.random.RandomState(0).randint(-reach // 2, reach // 2 + 1, w.shape)
        w = replace(w, dtype=DType.INT8, values=even)
        return replace(each, inputs=(x, w, *(replace(b, dtype=DType.INT32) for b in bias))).given(scale=scale)

    return [*(converted(each, 4) for each in samples), replace(converted(samples[0], 60), name="saturated").edge()]


def deployed(each: Sample) -> Sample:
    """As in a converted model, whose transposed convolutions keep their filter and bias in fp32."""
    x, *weights = each.inputs
    return replace(each, name=f"deployed_{each.name}", inputs=(x, *(replace(w, dtype=DType.FP32) for w in weights)))


PADDED = case("padded", (2, 2, 3, 4), (3, 2, 2, 3), padding=[1, 1, 1, 1])
GROUPED = case("grouped", (1, 4, 4, 3), (6, 2, 2, 1), stride=[2, 1], groups=2)
CONV2D = [
    PADDED,
    GROUPED,
    *edges(
        case("dilated", (1, 1, 5, 4), (2, 1, 2, 2), dilation=[3, 2]),
        case("uneven_padding", (1, 1, 3, 4), (2, 1, 2, 2), padding=[0, 1, 1, 2]),
        case("same_padding", (1, 1, 4, 5), (2, 1, 3, 3), padding="SAME", stride=[2, 2]),
        case("channels_last", (1, 3, 4, 2), (3, 2, 2, 2), last=True),
        case("one_pixel", (1, 3, 1, 1), (2, 3, 1, 1)),
        case("off_width", (1, 19, 2, 3), (17, 19, 2, 2)).forward_only(),
        case("empty_batch", (0, 2, 3, 3), (2, 2, 2, 2)),
    ),
    PADDED.strided(),
]
DEPTHWISE = [
    case("padded", (1, 3, 4, 4), (3, 1, 3, 3), padding=[1, 1, 1, 1], groups=3),
    case("strided", (1, 2, 5, 5), (2, 1, 3, 3), stride=[2, 2], groups=2),
    *edges(
        case("multiplier", (1, 2, 4, 3), (4, 1, 2, 2), dilation=[2, 1], groups=2),
        case("channels_last", (1, 3, 4, 2), (2, 1, 2, 2), groups=2, last=True),
        case("off_width", (1, 19, 3, 3), (19, 1, 2, 2), groups=19).forward_only(),
        case("empty_batch", (0, 2, 3, 3), (2, 1, 2, 2), groups=2),
    ),
]
VOLUME = case("volume", (1, 2, 2, 3, 3), (2, 2, 2, 1, 2), padding=[1, 1, 0, 0, 0, 0], stride=[1, 2, 1])
CONV3D = [
    VOLUME,
    *edges(
        case("grouped", (1, 4, 3, 1, 2), (2, 2, 2, 1, 1), dilation=[2, 1, 1], groups=2),
        case("uneven_padding", (1, 1, 2, 2, 3), (2, 1, 2, 1, 2), padding=[0, 1, 0, 0, 1, 2]),
        case("channels_last", (1, 2, 3, 2, 2), (2, 2, 1, 2, 2), last=True),
        case("empty_batch", (0, 2, 2, 2, 2), (2, 2, 1, 1, 1)),
    ),
]
SPREAD = case("spread", (2, 2, 2, 3), (2, 3, 3, 2), stride=[2, 1], padding=[1, 1, 0, 0])
SPREAD_GROUPED = case("grouped", (1, 4, 2, 2), (4, 3, 2, 1), groups=2).edge()
TRANSPOSE2D = [
    SPREAD,
    SPREAD_GROUPED,
    *edges(
        case("dilated", (1, 1, 2, 3), (1, 2, 2, 2), dilation=[3, 2]),
        case("uneven_padding", (1, 1, 3, 4), (1, 2, 2, 2), padding=[0, 1, 1, 2]),
        case("output_padding", (1, 1, 2, 3), (1, 2, 3, 3), stride=[2, 2], padding=[1, 1, 1, 1], extra=1),
        case("channels_last", (1, 2, 3, 2), (2, 3, 2, 2), last=True),
        case("off_width", (1, 19, 2, 2), (19, 17, 2, 2)).forward_only(),
        case("empty_batch", (0, 2, 2, 2), (2, 2, 2, 2)),
    ),
]
FUSED2D = [
    biased(PADDED, 3),
    biased(replace(GROUPED, name="grouped_relu"), 6, act="relu"),
    biased(case("off_width", (1, 19, 2, 3), (17, 19, 2, 2)), 17).edge(),
]
UNSCALED2D = [replace(each, name=f"unscaled_{each.name}") for each in integers(FUSED2D[:2], 1)]
RESIDUAL2D = biased(replace(PADDED, name="residual"), 3, act="relu").given(tensor(2, 3, 4, 4))
FUSED3D = [
    biased(VOLUME, 2),
    biased(replace(VOLUME, name="residual"), 2, act="relu").given(tensor(1, 2, 3, 2, 2)),
]

TORCH = Aten("convolution", torch_conv, grad="convolution_backward")
TORCH_TRANSPOSE = replace(TORCH, call=partial(torch_conv, back=True))


def has_finite_filter(case: Case) -> bool:
    """A kernel may skip the padding or multiply by it, which differ for a NaN."""
    return bool(np.isfinite(case.values[1]).all())


def fits(case: Case) -> bool:
    """The dilated filter must fit into the padded input."""
    attrs = case.sample.attrs
    x, w = case.values[:2]
    room = np.add(x.shape[2:], attrs["padding"][::2]) + attrs["padding"][1::2]
    return has_finite_filter(case) and bool((np.subtract(w.shape[2:], 1) * attrs["dilation"] < room).all())


def geometry(rank: int) -> Domain:
    steps = [[step] * rank for step in (1, 2, 5)]
    paddings = [[width] * 2 * rank for width in (0, 1, 3)]
    return Domain(attrs={"stride": steps, "padding": paddings, "dilation": steps[:2]}, where=fits)


SPREADING = Domain(attrs={"stride": ([1, 1], [3, 3]), "padding": ([0] * 4, [0, 1, 0, 0]), "dilation": ([1, 1], [2, 3])})


def quantised_op(name: str, reference: Callable[..., Array], samples: Sequence[Sample], scale: float = 1) -> Op:
    """Only a fused convolution has scales."""
    return Op(
        name,
        partial(quantised, reference),
        integers(samples, scale),
        dtypes=QUANTISED,
        old_ir=old_conv(name, is_test=True),
        out=lambda _, act="", **__: DType.UINT8 if act else DType.INT8,
        domain=None,
        steps=0 if scale == 1 else 1,  # without a scale, nothing is rounded
    )


PADDED_DOMAIN = Domain(where=has_finite_filter)

OPS = [
    Op(
        "conv2d",
        conv,
        CONV2D,
        paddle=paddle_conv,
        torch=TORCH,
        old_ir=old_conv("conv2d"),
        grad=True,
        domain=geometry(2),
    ),
    quantised_op("conv2d", conv, CONV2D[:7]),
    # A predictor turns it into a grouped conv2d.
    Op(
        "depthwise_conv2d",
        conv,
        DEPTHWISE,
        paddle=paddle_depthwise,
        torch=TORCH,
        grad=True,
        skip_modes=["inference"],
        domain=geometry(2),
    ),
    quantised_op("depthwise_conv2d", conv, DEPTHWISE[:3]),
    Op("conv3d", conv, CONV3D, paddle=paddle_conv, torch=TORCH, grad=True, domain=geometry(3)),
    Op(
        "conv2d_transpose",
        conv_transpose,
        TRANSPOSE2D,
        paddle=paddle_transpose,
        torch=TORCH_TRANSPOSE,
        grad=True,
        domain=SPREADING,
    ),
    Op("conv3d_transpose", conv_transpose, [VOLUME], paddle=paddle_transpose, torch=TORCH_TRANSPOSE, grad=True),
    Op(
        "conv2d_transpose_bias",
        partial(fused, conv_transpose),
        [deployed(biased(SPREAD, 3)), deployed(biased(SPREAD_GROUPED, 6))],
        old_ir=old_conv("conv2d_transpose_bias", is_test=True),
    ),
    # Only the old IR can mark a single op as being for inference.
    Op(
        "conv2d_transpose",
        conv_transpose,
        [deployed(each) for each in TRANSPOSE2D[:-1]],
        dtypes=(DType.FP32, DType.BF16),
        old_ir=old_conv("conv2d_transpose", is_test=True),
    ),
    Op(
        "fused_conv2d",
        partial(fused, conv),
        [*FUSED2D, RESIDUAL2D],
        old_ir=old_conv("fused_conv2d"),
        domain=PADDED_DOMAIN,
    ),
    quantised_op("fused_conv2d", partial(fused, conv), FUSED2D, scale=0.75),
    replace(quantised_op("fused_conv2d", partial(fused, conv), FUSED2D), samples=UNSCALED2D),
    Op("fused_conv3d", partial(fused, conv), FUSED3D, old_ir=old_conv("fused_conv3d"), domain=PADDED_DOMAIN),
    Op(
        "convolution",
        partial(fused, conv),
        [biased(PADDED, 3), biased(case("line", (2, 2, 6), (3, 2, 3), stride=[2], padding=[1, 1]), 3)],
        torch=TORCH,
        grad=True,
        domain=PADDED_DOMAIN,
    ),
]
