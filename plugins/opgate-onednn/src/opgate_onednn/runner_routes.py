"""Which of torch's ops oneDNN serves on x86-64, and at which shapes.

This is a table and not a probe, so that a build in which oneDNN has stopped running cannot shrink its own claims.
A rule may leave out a shape that oneDNN serves. It must not include one that torch keeps for its plain kernel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from opgate.engine.call import Call, Layout
from opgate.worker import DType

NARROW = (DType.BF16, DType.FP16)
SMALL_PRODUCT = 16**3
"""Up to this many multiplications, torch uses its plain kernel."""


@dataclass(frozen=True)
class Served:
    """The dtypes in which torch may hand an op to oneDNN, and the calls in which it always does."""

    dtypes: tuple[DType, ...]
    takes: Callable[[Call], bool]


def _takes_convolution(call: Call) -> bool:
    first = 1 if call.op == "convolution_backward" else 0  # that op takes the gradient first
    images, weight = call.shapes[first : first + 2]
    if 0 in images:
        return False
    if call.dtype in NARROW:
        return True
    if weight[-2:] == (1, 1):  # it depends on the number of threads
        return False
    return images[0] > 1 or call.attributes.get("groups", 1) > 1


def _takes_gelu(call: Call) -> bool:
    is_exact = call.attributes.get("approximate") in (None, False, "none")
    return is_exact and call.layout is Layout.CONTIGUOUS and math.prod(call.shapes[0]) > 1


def _takes_matrices(call: Call) -> bool:
    """Judge each matrix of a batch alone. A single row or column goes to a plain kernel on some CPUs."""
    left, right = call.shapes[-2:]
    rows, inner = left[-2:]
    columns = right[-1]
    return rows > 1 and columns > 1 and rows * inner * columns > SMALL_PRODUCT


def _takes_vector(call: Call) -> bool:
    left = call.shapes[-2]
    return math.prod(left) > SMALL_PRODUCT


def _takes_any(call: Call) -> bool:
    return True


SERVED = {
    "convolution": Served((DType.FP32, *NARROW), _takes_convolution),
    "convolution_backward": Served((DType.FP32, *NARROW), _takes_convolution),
    "gelu": Served((DType.FP32, DType.BF16), _takes_gelu),
    "gelu_backward": Served((DType.FP32, DType.BF16), _takes_gelu),
    "mkldnn_rnn_layer": Served((DType.FP32, *NARROW), _takes_any),
    "mkldnn_rnn_layer_backward": Served((DType.FP32, DType.BF16), _takes_any),
    "mm": Served(NARROW, _takes_matrices),
    "addmm": Served(NARROW, _takes_matrices),
    "_addmm_activation": Served(NARROW, _takes_matrices),
    "bmm": Served(NARROW, _takes_matrices),
    "baddbmm": Served(NARROW, _takes_matrices),
    "addmv": Served(NARROW, _takes_vector),
    "dot": Served(NARROW, _takes_vector),
}
