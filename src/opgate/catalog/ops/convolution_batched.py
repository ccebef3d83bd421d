"""Convolutions of two images. In fp32, torch gives a single small image to a plain kernel, and not to a library."""

from opgate.catalog import Op
from opgate.catalog.ops.convolution import TORCH, TORCH_TRANSPOSE, case, conv, conv_transpose, edges

VOLUMES = case("two_volumes", (2, 2, 2, 3, 3), (2, 2, 2, 2, 2), padding=[1, 1, 0, 0, 0, 0])
IMAGES = edges(
    case("two_dilated", (2, 1, 5, 4), (2, 1, 2, 2), dilation=[3, 2]),
    case("two_channels_last", (2, 3, 4, 2), (3, 2, 2, 2), last=True),
    case("two_off_width", (2, 19, 2, 3), (17, 19, 2, 2)).forward_only(),
)

OPS = [
    Op("conv2d", conv, IMAGES, torch=TORCH, grad=True, domain=None),
    Op("conv3d", conv, [VOLUMES], torch=TORCH, grad=True, domain=None),
    Op("conv3d_transpose", conv_transpose, [VOLUMES], torch=TORCH_TRANSPOSE, grad=True, domain=None),
]
