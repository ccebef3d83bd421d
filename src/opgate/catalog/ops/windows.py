"""Ops that cut a tensor into sliding windows, put such windows together, or trade space for channels."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opgate.catalog import NUMBERS, Array, Aten, Domain, Op, sample, tensor
from opgate.catalog.ranges import EXACT, one_axis


def unfold(x: Array, kernel: int, stride: int, padding: int, dilation: int) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    span = (kernel - 1) * dilation + 1
    windows = sliding_window_view(padded, (span, span), (2, 3))[:, :, ::stride, ::stride, ::dilation, ::dilation]
    return windows.transpose(0, 1, 4, 5, 2, 3).reshape(len(x), x.shape[1] * kernel**2, -1)


def fold(columns: Array, size: list[int], kernel: int, stride: int, padding: int) -> Array:
    """Each element goes back to the place from which `unfold` takes it. The padding's place, 0, is dropped."""
    shape = (len(columns), columns.shape[1] // kernel**2, *size)
    places = unfold(np.arange(1, np.prod(shape) + 1).reshape(shape), kernel, stride, padding, 1)
    return np.bincount(places.ravel(), columns.ravel(), np.prod(shape) + 1)[1:].reshape(shape)


def sliding(x: Array, axis: int, size: int, step: int) -> Array:
    windows = sliding_window_view(x, size, axis)
    return np.take(windows, range(0, windows.shape[axis % x.ndim], step), axis % x.ndim)


def overlap_add(frames: Array, hop_length: int) -> Array:
    *batch, length, count = frames.shape
    out = np.zeros((*batch, (count - 1) * hop_length + length), frames.dtype)
    for number in range(count):
        out[..., number * hop_length : number * hop_length + length] += frames[..., number]
    return out


def pixel_shuffle(x: Array, factor: int) -> Array:
    batch, _, height, width = x.shape
    blocks = x.reshape(batch, -1, factor, factor, height, width)
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(batch, -1, height * factor, width * factor)


def pixel_unshuffle(x: Array, factor: int) -> Array:
    batch, channels, height, width = x.shape
    blocks = x.reshape(batch, channels, height // factor, factor, width // factor, factor)
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(batch, -1, height // factor, width // factor)


def temporal_shift(x: Array, frames: int) -> Array:
    """The first quarter of the channels comes from the frame before, and the second from the frame after."""
    clips = np.pad(x.reshape(-1, frames, *x.shape[1:]), [(0, 0), (1, 1), (0, 0), (0, 0), (0, 0)])
    quarter, half = x.shape[1] // 4, x.shape[1] // 2
    parts = clips[:, :-2, :quarter], clips[:, 2:, quarter:half], clips[:, 1:-1, half:]
    return np.concatenate(parts, 2).reshape(x.shape)


def functional(name: str) -> Any:
    """Both frameworks take the attributes of these functions in one order, under other names."""
    return lambda module, x, **attrs: getattr(module.nn.functional, name)(x, *attrs.values())


def shuffle(name: str, reference: Any, *shape: int) -> Op:
    samples = [sample("images", tensor(*shape), factor=2)]
    return Op(name, reference, samples, paddle=functional(name), torch=name, grad=True, domain=EXACT)


OPS = [
    Op(
        "unfold",
        unfold,
        [sample("padded", tensor(2, 2, 3, 4), kernel=2, stride=2, padding=1, dilation=1)],
        paddle=functional("unfold"),
        torch=Aten(
            "im2col",
            lambda t, x, kernel, stride, padding, dilation: t.nn.functional.unfold(
                x, kernel, dilation, padding, stride
            ),
        ),
        grad=True,
        domain=Domain(
            accuracy="exact", attrs={"kernel": (1, 3), "stride": (1, 5), "padding": (0, 3), "dilation": (1, 2)}
        ),
    ),
    Op(
        "fold",
        fold,
        [sample("overlapping", tensor(1, 8, 12), size=[2, 3], kernel=2, stride=1, padding=1)],
        paddle=functional("fold"),
        torch=Aten(
            "col2im",
            lambda t, x, size, kernel, stride, padding: t.nn.functional.fold(x, size, kernel, 1, padding, stride),
        ),
        grad=True,
    ),
    Op(
        "tensor_unfold",
        sliding,
        [sample("overlapping", tensor(2, 7), axis=1, size=3, step=2)],
        dtypes=NUMBERS,
        paddle="unfold",
        torch=Aten("unfold", grad="unfold_backward"),
        grad=True,
        skip_modes=["static", "to_static", "inference"],  # it gives a view, which a graph does not have
        domain=Domain(accuracy="exact", attrs={"axis": one_axis, "size": (1, 2, 7), "step": (1, 9)}),
    ),
    Op(
        "frame",
        lambda x, frame_length, hop_length: sliding(x, -1, frame_length, hop_length).swapaxes(-1, -2),
        [sample("overlapping", tensor(2, 9), frame_length=4, hop_length=2)],
        dtypes=NUMBERS,
        paddle="signal.frame",
        grad=True,
        domain=Domain(accuracy="exact", attrs={"frame_length": (1, 9), "hop_length": (1, 20)}),
    ),
    Op(
        "overlap_add",
        overlap_add,
        [sample("overlapping", tensor(2, 4, 3), hop_length=2)],
        dtypes=NUMBERS,
        paddle="signal.overlap_add",
        grad=True,
        domain=Domain(attrs={"hop_length": (1, 3, 4)}),
    ),
    shuffle("pixel_shuffle", pixel_shuffle, 2, 8, 2, 1),
    shuffle("pixel_unshuffle", pixel_unshuffle, 1, 2, 4, 6),
    shuffle("channel_shuffle", lambda x, factor: x[:, np.arange(x.shape[1]).reshape(factor, -1).T.ravel()], 2, 6, 2, 1),
    Op(
        "temporal_shift",
        temporal_shift,
        [sample("clips", tensor(6, 4, 1, 2), frames=3)],
        paddle=functional("temporal_shift"),
        grad=True,
        domain=EXACT,
    ),
    Op(
        "maxout",
        lambda x, groups: x.reshape(len(x), -1, groups, *x.shape[2:]).max(2),
        [sample("pairs", tensor(2, 4, 2, 2, distinct=True), groups=2)],
        paddle=functional("maxout"),
        grad=True,
    ),
]
