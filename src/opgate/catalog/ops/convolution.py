"""Convolutions."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opgate.catalog import Array, Aten, Op, sample, tensor


def depthwise_conv2d(x: Array, w: Array, stride: int, padding: int) -> Array:
    padded = np.zeros((*x.shape[:2], x.shape[2] + 2 * padding, x.shape[3] + 2 * padding))
    padded[:, :, padding : padding + x.shape[2], padding : padding + x.shape[3]] = x
    windows = sliding_window_view(padded, w.shape[2:], axis=(2, 3))[:, :, ::stride, ::stride]
    return np.asarray(np.einsum("nchwij,cij->nchw", windows, w[:, 0]))


def paddle_depthwise(p: Any, x: Any, w: Any, stride: int, padding: int) -> Any:
    return p._C_ops.depthwise_conv2d(x, w, [stride] * 2, [padding] * 2, "EXPLICIT", x.shape[1], [1, 1], "NCHW")


def torch_depthwise(t: Any, x: Any, w: Any, stride: int, padding: int) -> Any:
    return t.nn.functional.conv2d(x, w, None, stride, padding, groups=x.shape[1])


DEPTHWISE_SAMPLES = [
    sample("padded", tensor(1, 3, 4, 4), tensor(3, 1, 3, 3), stride=1, padding=1),
    sample("strided", tensor(1, 2, 5, 5), tensor(2, 1, 3, 3), stride=2, padding=0),
]

OPS = [
    # A predictor turns it into a grouped conv2d.
    Op(
        "depthwise_conv2d",
        depthwise_conv2d,
        DEPTHWISE_SAMPLES,
        paddle=paddle_depthwise,
        torch=Aten("convolution", torch_depthwise, grad="convolution_backward"),
        grad=True,
        skip_modes=["inference"],
    ),
]
