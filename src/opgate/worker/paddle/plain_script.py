"""Writes a case in eager or static mode as straight lines. They do what the functions in `modes` do."""

from collections.abc import Callable
from typing import Any

from opgate.catalog import Case, Tensor
from opgate.engine import script
from opgate.model import DType

BF16 = "bf16 = lambda values: np.asarray(np.float32(values).view('uint32') >> 16, 'uint16')  # Paddle takes the bits"


def eager(case: Case, gradient: bool, binding: Callable[..., Any]) -> list[str]:
    """Return the lines that run a case in dynamic graph mode."""
    lines = _helpers(case, gradient)
    for position, operand in enumerate(case.inputs):
        wanted = ", stop_gradient=False" if gradient and position in case.differentiated else ""
        lines.append(f"x{position} = paddle.to_tensor({_array(operand)}{wanted})")
    lines += script.call_lines(binding, "paddle", case)
    if gradient:
        flowing = [script.Code(f"paddle.to_tensor({_array(each)})") for each in case.cotangents.values()]
        lines.append(f"outputs = paddle.grad({script.gradient_arguments(case)}, {flowing})")
    return [*lines, "got = [np.array(output) for output in outputs]"]


def static(case: Case, gradient: bool, binding: Callable[..., Any]) -> list[str]:
    """Return the lines that run a case in a static program."""
    lines = [*_helpers(case, gradient), "paddle.enable_static()"]
    feed = {}
    for position, operand in enumerate(case.inputs):
        name = f"x{position}"
        feed[name] = script.Code(_array(operand))
        lines.append(
            f"{name} = paddle.static.data({name!r}, {list(operand.values.shape)}, {operand.dtype.long_name!r})"
        )
        if gradient and position in case.differentiated:
            lines.append(f"{name}.stop_gradient = False")
    lines += script.call_lines(binding, "paddle", case)
    if gradient:
        flowing = []
        for position, cotangent in case.cotangents.items():
            name = f"g{position}"
            feed[name] = script.Code(_array(cotangent))
            flowing.append(
                script.Code(f"paddle.static.data({name!r}, outputs[{position}].shape, {cotangent.dtype.long_name!r})")
            )
        lines.append(f"outputs = paddle.static.gradients({script.gradient_arguments(case)}, {flowing})")
    return [*lines, f"feed = {feed}", "got = paddle.static.Executor().run(feed=feed, fetch_list=outputs)"]


def _helpers(case: Case, gradient: bool) -> list[str]:
    tensors = [*case.inputs, *(case.cotangents.values() if gradient else ())]
    return [BF16] if any(each.dtype is DType.BF16 for each in tensors) else []


def _array(tensor: Tensor) -> str:
    if tensor.dtype is DType.BF16:
        return f"bf16({script.tensor_literal(tensor)})"
    return script.tensor_literal(tensor, stored=True)
