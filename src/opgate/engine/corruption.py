"""The ways to make an output wrong. The witnesses do the same in C++, with `opgate/corruption.h`."""

import math
from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from opgate.engine.tensors import FP8, LARGEST, Array, Tensor
from opgate.model import DType
from opgate.model.proof import Corruption

# Towards zero, so that nothing overflows and a mere check of a range does not notice.
SCALES = {DType.FP64: 0.96, DType.FP32: 0.96, DType.FP16: 0.9, DType.BF16: 0.9} | dict.fromkeys(FP8, 0.75)


def corrupted(tensor: Tensor, corruption: Corruption) -> Tensor | None:
    """Return a wrong copy of a tensor, or None if the corruption would change nothing."""
    right = tensor.values.ravel()
    wrong = right.copy()
    if corruption is Corruption.ZEROS:
        wrong[:] = 0
    elif corruption is Corruption.SCALED:
        wrong[:] = _scaled(right, tensor.dtype)
    else:
        _move_one(wrong, tensor.dtype, corruption)
    if tensor.dtype.is_float:
        wrong = Tensor.rounded(wrong, tensor.dtype).values
    if np.array_equal(wrong, right, equal_nan=tensor.dtype.is_float):
        return None
    return Tensor(wrong.reshape(tensor.values.shape), tensor.dtype)


def corrupted_list(tensors: Sequence[Tensor], corruption: Corruption) -> list[Tensor] | None:
    """Do as `corrupted` does, for several tensors that are one output."""
    wrong = list(tensors)
    changed = False
    for position in _positions(len(tensors), corruption):
        tensor = corrupted(tensors[position], corruption)
        if tensor:
            wrong[position] = tensor
            changed = True
            if corruption not in (Corruption.ZEROS, Corruption.SCALED):
                break
    return wrong if changed else None


def _positions(count: int, corruption: Corruption) -> Iterator[int]:
    """Yield all positions, beginning with the one that a corruption of a single element prefers."""
    first = {Corruption.TOO_HIGH: 0, Corruption.TOO_LOW: count // 2}.get(corruption, max(count - 1, 0))
    return chain(range(first, count), range(first))


def _scaled(values: Array, dtype: DType) -> Array:
    if dtype.is_float:
        with np.errstate(invalid="ignore"):  # a signalling NaN
            return values * SCALES[dtype]
    if dtype is DType.BOOL:
        return np.ones_like(values)  # not the opposite, which a test that only asserts `.all()` would notice
    return np.where(values > 0, values - 1, values + 1)


def _move_one(values: Array, dtype: DType, corruption: Corruption) -> None:
    """Change the first element that the corruption can change: a float by the largest magnitude, an integer by one."""
    step = float(np.abs(values[np.isfinite(values)]).max(initial=0)) if dtype.is_float else 1
    for position in _positions(values.size, corruption):
        if dtype.is_float:
            moved = _moved_float(float(values[position]), step or 1, dtype, corruption)
        else:
            moved = _moved_integer(int(values[position]), dtype, corruption)
        if moved is not None:
            values[position] = moved
            return


def _moved_float(value: float, step: float, dtype: DType, corruption: Corruption) -> float | None:
    largest = LARGEST[dtype]
    if corruption is Corruption.NAN:
        return None if math.isnan(value) else math.nan
    if corruption is Corruption.TOO_HIGH:
        return min(max(value, -largest) + step, largest) if value < largest else None
    if corruption is Corruption.TOO_LOW:
        return max(min(value, largest) - step, -largest) if value > -largest else None
    if not math.isfinite(value):
        return 0
    # Against the direction of `scaled` if there is room, so that a check of one side of a ratio misses one of them.
    has_room = abs(value) + step <= largest
    return value + step if (value > 0) == has_room else value - step


def _moved_integer(value: int, dtype: DType, corruption: Corruption) -> int | None:
    """Return a wrong integer or bool. They have no NaN, so `nan` does as `one_element` does."""
    least, most = (0, 1) if dtype is DType.BOOL else (np.iinfo(dtype.value).min, np.iinfo(dtype.value).max)
    if corruption is Corruption.TOO_HIGH:
        return value + 1 if value < most else None
    if corruption is Corruption.TOO_LOW:
        return value - 1 if value not in (least, 0) else None  # an index of -1 would make the test raise
    has_room = least < value < most
    return value + 1 if (value > 0) == has_room else value - 1
