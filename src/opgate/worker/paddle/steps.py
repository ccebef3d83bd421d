"""`opgate.engine.mode.Steps` on Paddle. Scripts get a copy, so this uses nothing of opgate's but `modes`."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle

from opgate.worker.paddle.modes import applied


def eager_steps(call: Callable[..., Any], wanted: list[int], flowing_into: list[int]) -> SimpleNamespace:
    """Return the steps of a call on the current device. `flowing_into` are the outputs that get a gradient."""

    def unwritten(count: int) -> Any:
        return np.array(paddle.empty([count], "float32"))

    def view(buffer: Any, shape: list[int], strides: list[int], offset: int) -> Any:
        return paddle.as_strided(buffer, shape, strides, offset * buffer.element_size())

    def placement(tensor: Any) -> Any:
        return None  # Paddle may replace a strided input with a dense copy

    def overwrite(tensor: Any, array: Any) -> None:
        tensor.detach().copy_(paddle.to_tensor(array), True)

    def apply(tensors: list[Any]) -> list[Any]:
        count = len(tensors) - len(flowing_into)
        for position in wanted:
            tensors[position].stop_gradient = False
        gradients = dict(zip(flowing_into, tensors[count:], strict=True))
        return applied(lambda *inputs: call(paddle, *inputs), tensors[:count], wanted, gradients)

    return SimpleNamespace(
        upload=paddle.to_tensor,
        unwritten=unwritten,
        download=np.array,
        view=view,
        placement=placement,
        overwrite=overwrite,
        apply=apply,
        seed=paddle.seed,
    )
