"""One call of a live workload, as opgate/watching.h hands it over."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from opgate.engine.bits import stored_as
from opgate.engine.errors import NoReferenceError
from opgate.engine.tensors import Array, Tensor
from opgate.model import DType, UsageError, trace


@dataclass(frozen=True)
class Held:
    """One of a call's tensors. Its array is a view of the workload's memory, and is good only during the call."""

    array: Array
    dtype: DType
    extremes: Sequence[Sequence[int]] = ()
    """The indices of its least and greatest elements, and of one that is not finite."""

    @property
    def is_read(self) -> bool:
        """Return whether the call reads this tensor, and does not only fill it or take its shape."""
        return bool(self.extremes)

    def tensor(self) -> Tensor:
        """Return a copy of the values, in a wide type."""
        return Tensor.from_storage(self.array, self.dtype)

    def outline(self) -> trace.Operand:
        """Return the tensor as a trace describes it."""
        array = self.array
        strides = None if array.flags.c_contiguous else tuple(stride // array.itemsize for stride in array.strides)
        return trace.Operand(self.dtype, array.shape, strides)


@dataclass(frozen=True)
class Captured:
    """A call with the values that it got and gave."""

    call: trace.Call
    inputs: Sequence[Held]
    outputs: Sequence[Sequence[Held | None]]
    changed: Sequence[int] = ()
    """The positions of the inputs that the call changed, although it does not say that it writes to them."""
    makes_nan: bool = False
    """A result has a NaN, and no input has one."""

    @property
    def tensors(self) -> list[Held]:
        """Return the inputs, and then the results."""
        return [*self.inputs, *(held for output in self.outputs for held in output if held)]

    @property
    def size(self) -> int:
        """Return the number of elements in all of the call's tensors."""
        return sum(held.array.size for held in self.tensors)

    def with_tensors(self, tensors: Sequence[Held]) -> Captured:
        """Return the call with others in place of its `tensors`."""
        others = iter(tensors)
        inputs = [next(others) for _ in self.inputs]
        outputs = [[held and next(others) for held in output] for output in self.outputs]
        call = replace(
            self.call,
            tensors=tuple(held.outline() for held in inputs),
            outputs=tuple(tuple(held.outline() if held else None for held in output) for output in outputs),
        )
        return replace(self, call=call, inputs=inputs, outputs=outputs)


@dataclass(frozen=True)
class Handed:
    """What is known of a call before its tensors are looked at."""

    op: str
    dtype: str
    helpers: list[str]
    origin: int
    """Leads the framework from a gradient's call to its forward call. It is negative outside a backward pass."""
    makes_nan: bool
    line: dict[str, Any]

    @classmethod
    def parse(cls, text: bytes) -> Handed:
        """Return the call that some JSON describes."""
        line = json.loads(text)
        return cls(line["op"], line["dtype"], line["helpers"], line["origin"], line["makes_nan"], line)

    def captured(self) -> Captured:
        """Return the call with its values, or raise a `NoReferenceError` that says why they cannot be had."""
        line = self.line
        if line["problem"]:
            raise NoReferenceError(line["problem"])
        arguments = tuple(map(_argument, line["arguments"]))
        call = trace.Call(op=self.op, dtype=_dtype(self.dtype), overload=line["overload"], arguments=arguments)
        inputs = [_held(tensor) for tensor in line["tensors"]]
        outputs = [[tensor and _held(tensor) for tensor in output] for output in line["outputs"]]
        captured = Captured(call, inputs, outputs, line["changed"], self.makes_nan)
        return captured.with_tensors(captured.tensors)


def _dtype(name: str) -> DType:
    try:
        dtype = DType.parse(name)
    except UsageError:
        dtype = None
    if dtype is None or dtype not in trace.ITEM_BYTES:
        raise NoReferenceError(f"it has a tensor in {name}, which cannot be compared")
    return dtype


def _argument(value: Any) -> trace.Argument:
    match value:
        case list():
            return [_argument(item) for item in value]
        case {"dtype": name}:
            return {"dtype": _dtype(name).value}
        case {"scalar": number}:
            return number
    return value


def _held(described: dict[str, Any]) -> Held:
    dtype = _dtype(described["dtype"])
    stored = stored_as(dtype.long_name)
    shape = tuple(described["shape"])
    strides = tuple(stride * stored.itemsize for stride in described.get("strides", ())) or None
    if not described["address"] and strides and 0 not in shape:  # a script needs the layout of a target
        last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        return Held(np.ndarray(shape, stored, np.zeros(last + stored.itemsize, np.uint8), strides=strides), dtype)
    if not described["address"] or 0 in shape:  # the op does not read it
        return Held(np.broadcast_to(np.zeros((), stored), shape), dtype)
    interface = {"version": 3, "data": (described["address"], True), "typestr": stored.str}
    array = np.asarray(SimpleNamespace(__array_interface__={**interface, "shape": shape, "strides": strides}))
    return Held(array, dtype, [_index_at(array, offset) for offset in described["extremes"]])


def _index_at(array: Array, offset: int) -> list[int]:
    """Return the index of the element that lies so many elements after an array's first."""
    index = [0] * array.ndim
    for stride, axis in sorted(zip(array.strides, range(array.ndim), strict=True), reverse=True):
        if stride and array.shape[axis] > 1:
            index[axis] = min(offset * array.itemsize // stride, array.shape[axis] - 1)
            offset -= index[axis] * stride // array.itemsize
    return index
