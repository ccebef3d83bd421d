"""Which of torch's ops oneDNN serves on x86-64, and at which shapes.

This is a table and not a probe, so that a build in which oneDNN has stopped running cannot shrink its own claims.
A rule may leave out a shape that oneDNN serves. It must not include one that torch keeps for its plain kernel.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

from opgate.catalog import Case
from opgate.worker import DType

NARROW = (DType.BF16, DType.FP16)
SMALL_PRODUCT = 16**3
"""Up to this many multiplications, torch uses its plain kernel."""


@dataclass(frozen=True)
class Served:
    """The dtypes in which torch may hand an op to oneDNN, and the cases in which it always does."""

    dtypes: tuple[DType, ...]
    takes: Callable[[Case], bool]


def _takes_convolution(case: Case) -> bool:
    first = 1 if case.op.name == "convolution_backward" else 0  # a recorded call begins with the gradient
    images, weight = case.shapes[first : first + 2]
    if 0 in images:
        return False
    if case.dtype in NARROW:
        return True
    if weight[-2:] == (1, 1):  # it depends on the number of threads
        return False
    return images[0] > 1 or case.sample.attrs.get("groups", 1) > 1


def _takes_gelu(case: Case) -> bool:
    is_exact = case.sample.attrs.get("approximate") in (None, False, "none")
    return is_exact and not case.is_strided and math.prod(case.shapes[0]) > 1


def _takes_matrices(case: Case) -> bool:
    """Judge each matrix of a batch alone. A single row or column goes to a plain kernel on some CPUs."""
    left, right = case.shapes[-2:]
    rows, inner = left[-2:]
    columns = right[-1]
    return rows > 1 and columns > 1 and rows * inner * columns > SMALL_PRODUCT


def _takes_vector(case: Case) -> bool:
    left = case.shapes[-2]
    return math.prod(left) > SMALL_PRODUCT


def _takes_any(case: Case) -> bool:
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
