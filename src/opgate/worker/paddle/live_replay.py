"""Makes a live call of a Paddle kernel again, on the CPU for its reference, or on the device."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from opgate.engine.script import Code
from opgate.engine.source import called
from opgate.engine.traits import Traits, look_up
from opgate.model import DType
from opgate.model.trace import Call, Shape, marked
from opgate.worker.paddle.direct_call import call_kernel
from opgate.worker.paddle.live_shapes import Shapes, groups_position
from opgate.worker.paddle.replay import PaddleReplayer
from opgate.worker.paddle.traits import TRAITS, may_write

LIVE_TRAITS = {
    r"(pool[23]d|a?max|a?min|maxout|(nan)?median|p_norm)_grad": Traits(matches_inputs=True),
    r"arange.*": Traits(on_bits=True),  # the number of steps depends on the rounding
}
HAS_MASTER_WEIGHTS = re.compile(r"(merged_)?(momentum|adam)|sgd|adamw|adamax|adagrad|adadelta|lamb|rmsprop|[nr]adam")
"""Their first input is the weight, and their last output is its copy in fp32, if it has one."""


@dataclass(frozen=True)
class Output:
    """One tensor of an output, as it was before the call."""

    kind: str
    """`new`, `input` if it is one of the inputs, or `view` if it only has the memory of one."""
    dtype: str
    shape: Shape
    input: int


@dataclass(frozen=True)
class Setting:
    """What watcher.cc adds to a call, as its last argument. It stays as it is when the call is cut."""

    backend: str
    is_stock: bool
    """The kernel came with Paddle."""
    library: str
    """The file that holds the kernel, unless that is Paddle's."""
    shapes: list[Shape]
    outputs: list[list[Output | None]]

    @staticmethod
    def of(call: Call) -> Setting:
        """Return a live call's setting."""
        return _parsed(call.arguments[-1])

    def whole(self, call: Call) -> Shapes:
        """Return the shapes that a call had before any cut."""
        outputs = [tensor.shape if tensor else None for output in self.outputs for tensor in output]
        return Shapes(call.op, call.arguments[:-1], self.shapes, outputs)


@lru_cache(4096)
def _parsed(text: str) -> Setting:
    fields = json.loads(text)
    outputs = [
        [item and Output(item[0], item[1], tuple(item[2]), item[3]) for item in row] for row in fields["outputs"]
    ]
    return Setting(**{**fields, "shapes": list(map(tuple, fields["shapes"])), "outputs": outputs})


class DeviceReplayer(PaddleReplayer):
    """Calls the kernel that the workload called. A script goes through `paddle._C_ops` where that reaches it."""

    def __init__(self, library: str) -> None:
        self._library = library

    def traits(self, call: Call) -> Traits:
        writes = [
            number
            for position, argument in enumerate(call.arguments)
            if may_write(call.op, position)
            for number in marked(argument, "tensor")
        ]
        traits = look_up(TRAITS, call.op) | look_up(LIVE_TRAITS, call.op)
        return replace(traits, writes=writes, random=traits.random and not _is_fixed_dropout(call))

    def has_function(self, call: Call) -> bool:
        """Return whether `paddle._C_ops` reaches a call's kernel."""
        return not call.op.endswith("_grad") and not self.why_not(call)

    def apply(self, module: Any, call: Call, arguments: list[Any], dtype: DType) -> Any:
        arguments = _fitted(call, arguments[:-1])
        if isinstance(module, Code) and self.has_function(call):
            return called(by_output, module, super().apply(module, call, arguments, dtype))
        key = [call.op, Setting.of(call).backend, dtype.long_name]
        return called(call_kernel, module, self._library, key, arguments, _output_words(call, dtype))


class HostReplayer(DeviceReplayer):
    """Calls Paddle's own CPU kernel, on NumPy arrays."""

    def apply(self, module: Any, call: Call, arguments: list[Any], dtype: DType) -> Any:
        arguments = _fitted(call, arguments[:-1])
        setting = Setting.of(call)
        master = setting.outputs[-1][0] if HAS_MASTER_WEIGHTS.fullmatch(call.op) and setting.outputs[-1] else None
        if master and master.kind != "new":  # some of the CPU's optimisers ignore master weights, so step those
            pairs = zip(call.arguments, arguments, strict=False)
            arguments[0] = next(built for given, built in pairs if master.input in marked(given, "tensor"))
        if call.op == "batch_norm_grad" and setting.backend != "CPU":
            arguments[6] = _inverse_deviation(arguments)
        key = [call.op, "stock", dtype.long_name]
        results = call_kernel(module, self._library, key, arguments, _output_words(call, dtype))
        return (*results[:-1], results[0]) if master and master.kind != "new" else results


def by_output(_: Any, result: Any) -> Any:
    """Return what a function of `paddle._C_ops` gave, as a list of tensors for each output."""
    outputs = result if isinstance(result, tuple) else (result,)
    return [output if isinstance(output, list) else [output] for output in outputs]


def _is_fixed_dropout(call: Call) -> bool:
    """Return whether a call is a dropout for inference, or its gradient with one byte of the mask for each element."""
    if call.op == "dropout_grad":
        return len({tensor.shape for tensor in call.tensors}) == 1
    return call.op == "dropout" and call.arguments[3] is True


def _fitted(call: Call, arguments: list[Any]) -> list[Any]:
    """Return a call's arguments, with as many groups as a depthwise convolution has channels left."""
    if re.fullmatch(r"(depthwise_)?conv2d(_grad)?", call.op):
        position = groups_position(call.op)
        if arguments[position] != 1 and Setting.of(call).shapes[1][:2] == (arguments[position], 1):
            arguments[position] = call.tensors[1].shape[0]
    return arguments


def _output_words(call: Call, compute: DType) -> list[list[list[Any]]]:
    """Return the outputs as direct_call.h reads them. Raise `ValueError` if the call was cut and no longer fits."""
    setting = Setting.of(call)
    shapes = iter(setting.whole(call).outputs_for([tensor.shape for tensor in call.tensors]))
    named = [DType(name).long_name for name in marked(call.arguments, "dtype")]

    def words(tensor: Output | None, shape: Shape | None) -> list[Any]:
        if tensor is None or shape is None:
            return ["unwanted"]
        if tensor.kind == "input":
            return ["input", tensor.input]
        is_statistic = compute is DType.FP64 and tensor.dtype == "float32" and tensor.dtype not in named
        dtype = compute.long_name if tensor.dtype == call.dtype.long_name or is_statistic else tensor.dtype
        return [tensor.kind, dtype, len(shape), *shape, *([tensor.input] if tensor.kind == "view" else [])]

    return [[words(tensor, next(shapes)) for tensor in output] for output in setting.outputs]


def _inverse_deviation(arguments: list[Any]) -> Any:
    """Return what a batch norm saved for its gradient, as the CPU saves it. Some backends save the variance."""
    images, saved = arguments[0], arguments[6]
    epsilon, layout = arguments[10:12]
    channels = np.moveaxis(images, -1 if layout == "NHWC" else 1, 0)
    variance = channels.reshape(len(channels), -1).var(1)
    if saved is None or saved.shape != variance.shape:
        return saved
    is_variance = np.abs(saved - variance).sum() < np.abs(saved - (variance + epsilon) ** -0.5).sum()
    return (saved + epsilon) ** -0.5 if is_variance else saved
