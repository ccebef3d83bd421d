"""The three ways to make an output wrong. The witnesses do the same in C++, with `opgate/corruption.h`."""

import numpy as np

from opgate.catalog.tensors import Array, Tensor
from opgate.model import DType
from opgate.model.proof import Corruption

# Towards zero, so that nothing overflows and a mere check of a range does not notice.
SCALES = {DType.FP64: 0.96, DType.FP32: 0.96, DType.FP16: 0.9, DType.BF16: 0.9}
LARGEST_BF16 = 255 * 2.0**120


def corrupted(tensor: Tensor, corruption: Corruption) -> Tensor | None:
    """Return a wrong copy of a tensor, or None if the corruption would change nothing."""
    right = tensor.values.ravel()
    wrong = right.copy()
    if corruption is Corruption.ZEROS:
        wrong[:] = 0
    elif corruption is Corruption.SCALED:
        wrong[:] = _scaled(right, tensor.dtype)
    elif right.size:
        wrong[-1] = _moved_last(right, tensor.dtype)
    if tensor.dtype.is_float:
        wrong = Tensor.rounded(wrong, tensor.dtype).values
    if np.array_equal(wrong, right, equal_nan=tensor.dtype.is_float):
        return None
    return Tensor(wrong.reshape(tensor.values.shape), tensor.dtype)


def _scaled(values: Array, dtype: DType) -> Array:
    if dtype.is_float:
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return values * SCALES[dtype]
    if dtype is DType.BOOL:
        return np.ones_like(values)  # not the opposite, which a test that only asserts `.all()` would notice
    return np.where(values > 0, values - 1, values + 1)


def _moved_last(values: Array, dtype: DType) -> object:
    """Return the last element, moved by one step if it is an integer, and else by the largest magnitude of all.

    It moves against the direction of `scaled` if there is room, so that a check of one side alone misses one.
    """
    last = values[-1]
    if dtype is DType.BOOL:
        return not last
    if not np.isfinite(last):
        return 0
    if dtype.is_float:
        step = float(np.abs(values[np.isfinite(values)]).max()) or 1
        has_room = abs(float(last)) + step <= (
            LARGEST_BF16 if dtype is DType.BF16 else float(np.finfo(dtype.long_name).max)
        )
    else:
        step = 1
        has_room = np.iinfo(dtype.value).min < last < np.iinfo(dtype.value).max
    return last + step if (last > 0) == has_room else last - step
