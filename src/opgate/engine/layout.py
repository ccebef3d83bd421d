"""Puts a tensor into a buffer in some layout, with poison around it and in its gaps.

Scripts get a copy of these functions, so they use nothing of opgate's.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

SHIFTED = ("offset", "misaligned")
LAYOUTS = (*SHIFTED, "transposed", "channels last", "padded", "strided", "with odd strides")
"""Those that can hold any values."""
EXPANDED = "expanded"
"""The first axis that is longer than 1 has the stride 0."""
CONSTANT = "expanded from one number"
GUARD_BYTES = 4096
CHANGED = "changed"


def strides_in(layout: str, shape: Sequence[int]) -> list[int] | None:
    """Return a layout's strides in elements, or None if a tensor of this shape would simply be dense."""

    def in_order(order: list[int], sizes: Sequence[int]) -> list[int]:
        return [math.prod(sizes[inner] for inner in order[order.index(axis) + 1 :]) for axis in range(len(sizes))]

    axes = list(range(len(shape)))
    long_axes = [axis for axis in axes if shape[axis] > 1]
    dense = in_order(axes, shape)
    if 0 in shape:
        return None
    if layout in SHIFTED:
        return dense
    if layout == "with odd strides":  # an axis of size 1 may have any stride
        strides = [stride if size > 1 else 7 * stride + 3 for size, stride in zip(shape, dense, strict=True)]
        return None if strides == dense else strides

    strides = dense
    if layout == "transposed" and len(shape) >= 2:
        strides = in_order([*axes[:-2], axes[-1], axes[-2]], shape)
    elif layout == "channels last" and len(shape) >= 3:
        strides = in_order([0, *axes[2:], 1], shape)
    elif layout == "padded" and shape:
        strides = in_order(axes, [*shape[:-1], 2 * shape[-1]])
    elif layout == "strided":
        strides = [2 * stride for stride in dense]
    elif layout == EXPANDED and long_axes:
        strides = [0 if axis == long_axes[0] else dense[axis] for axis in axes]
    elif layout == CONSTANT and len(long_axes) > 1:
        strides = [0] * len(shape)
    return strides if any(strides[axis] != dense[axis] for axis in long_axes) else None


def expanded(array: Any, layout: str) -> Any:
    """Return the values that are left of an array in a layout with strides of 0."""
    strides = strides_in(layout, array.shape) or [1] * array.ndim
    kept = array[tuple(slice(None) if stride else slice(1) for stride in strides)]
    return np.array(np.broadcast_to(kept, array.shape))


def laid_out(steps: Any, array: Any, layout: str) -> tuple[Any, Callable[[], list[str]]]:
    """Return an array on the device in a layout, and a function that says what has since happened to its memory."""
    strides = strides_in(layout, array.shape)
    if strides is None:
        return steps.upload(array.copy()), list
    guard = GUARD_BYTES // array.itemsize
    offset = {"offset": guard, "misaligned": guard + 1}.get(layout, 0)
    places = np.asarray(offset)
    for length, stride in zip(array.shape, strides, strict=True):
        places = places[..., None] + stride * np.arange(length)
    # There is room for a kernel that takes the tensor for a dense one.
    size = max(int(places.max()) + 1, offset + array.size) + guard
    poison = 1 if array.dtype == bool else 0xFF
    before = np.full(size * array.itemsize, poison, np.uint8).view(array.dtype)
    before[places] = array
    buffer = steps.upload(before.copy())
    tensor = steps.view(buffer, list(array.shape), strides, offset)
    placement = steps.placement(tensor)

    def changes() -> list[str]:
        after = np.array(steps.download(buffer))
        found = []
        if after[places].tobytes() != before[places].tobytes():
            found.append(CHANGED)
        if steps.placement(tensor) != placement:
            found.append("moved, or given other strides")
        after[places] = before[places]
        if after.tobytes() != before.tobytes():
            found.append("written beyond its elements")
        return found

    return tensor, changes
