"""Gives a live call's inputs the layouts that they had, for a fault that dense inputs do not show."""

from __future__ import annotations

from dataclasses import replace
from enum import Enum
from typing import Any

import numpy as np

from opgate.engine.call import MAIN, Call, Layout, Operand
from opgate.engine.tensors import Array, Tensor
from opgate.worker.live.capture import Captured

MAX_WASTE = 64
"""A thin slice of a tensor that is so many times larger gets gaps of one element."""


class Laid(Enum):
    """How the inputs of a call lie when it is made again."""

    DENSE = ""
    STRIDED = "with the strides that its inputs had"
    SHIFTED = "with inputs that do not start at the start of their memory"


def laid_out(call: Call, captured: Captured, laid: Laid) -> Call:
    """Return a call with row-major inputs, or with a binding that takes views of flat buffers."""
    # NumPy's copies keep the order of the workload's strides, and a script's literals would not.
    operands = [Operand.of(Tensor(np.asarray(each.values(), order="C"), each.dtype)) for each in call.operands]
    if laid is Laid.DENSE:
        return replace(call, draw_operands=lambda: operands)
    offset = int(laid is Laid.SHIFTED)
    views = {}
    for position, held in enumerate(captured.inputs):
        array = held.array
        if array.size and (offset or not array.flags.c_contiguous):
            strides = _strides(array, may_overlap=position not in call.traits.writes)
            views[position] = (array.shape, strides)
            operands[position] = _buffer(operands[position], strides, offset)

    def binding(module: Any, /, *inputs: Any) -> Any:
        tensors = list(inputs)
        for position, (shape, strides) in views.items():
            buffer = inputs[position][offset:] if offset else inputs[position]
            tensors[position] = buffer.as_strided(shape, strides)
        return call.bindings[MAIN](module, *tensors)

    return replace(call, bindings={MAIN: binding}, draw_operands=lambda: operands, layout=Layout.VIEWS)


def _strides(array: Array, may_overlap: bool) -> tuple[int, ...]:
    """Return an array's strides in elements. Wide gaps between the elements become narrow ones."""
    recorded = tuple(stride // array.itemsize for stride in array.strides)
    if _span(array.shape, recorded) <= MAX_WASTE * array.size and (may_overlap or all(recorded)):
        return recorded
    strides = [0] * array.ndim
    recorded_end = end = 1
    for axis in sorted(range(array.ndim), key=lambda axis: (recorded[axis], -axis)):
        if recorded[axis] or not may_overlap:
            strides[axis] = end + (recorded[axis] > recorded_end)
            end = strides[axis] * array.shape[axis]
            recorded_end = recorded[axis] * array.shape[axis]
    return tuple(strides)


def _span(shape: tuple[int, ...], strides: tuple[int, ...]) -> int:
    return 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))


def _buffer(operand: Operand, strides: tuple[int, ...], offset: int) -> Operand:
    values = operand.values()
    buffer = np.zeros(offset + _span(values.shape, strides), values.dtype)
    in_bytes = [stride * buffer.itemsize for stride in strides]
    np.lib.stride_tricks.as_strided(buffer[offset:], values.shape, in_bytes)[...] = values
    return Operand.of(Tensor(buffer, operand.dtype))
