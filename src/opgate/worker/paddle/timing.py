"""Prepares an op to be timed: its inputs go to the device once, and its outputs stay there."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import paddle

from opgate.worker.paddle.modes import Arrays, OpFunction, data, listed, new_program, to_device


def eager(call: OpFunction, inputs: Arrays, wanted: list[int]) -> Callable[[], object]:
    """Return a function that runs the op, or only its gradient for the `wanted` inputs."""
    paddle.disable_static()
    tensors = [to_device(array, stop_gradient=position not in wanted) for position, array in enumerate(inputs)]
    if not wanted:
        return lambda: call(*tensors)
    target = _first_float(listed(call(*tensors)))
    flowing = paddle.ones_like(target)
    sources = [tensors[position] for position in wanted]
    return lambda: paddle.grad([target], sources, [flowing], retain_graph=True, allow_unused=True)


def static(call: OpFunction, inputs: Arrays, wanted: list[int]) -> Callable[[], object]:
    """Return a function that runs a program of the op, and then of its gradient. Nothing is fetched, or copied."""
    with new_program() as feed:
        variables = [data(feed, array, position in wanted) for position, array in enumerate(inputs)]
        outputs = listed(call(*variables))
        if wanted:
            paddle.static.gradients([_first_float(outputs)], [variables[position] for position in wanted])
        program = paddle.static.default_main_program()
        executor = paddle.static.Executor()
        scope = paddle.static.global_scope()
    paddle.enable_static()
    tensors = {}
    for name, array in feed.items():
        tensors[name] = paddle.base.core.DenseTensor()
        tensors[name].set(array, executor.place)
    return lambda: executor.run(program, tensors, [], scope=scope)


def _first_float(outputs: list[Any]) -> Any:
    return next(output for output in outputs if "float" in str(output.dtype).lower() and not output.stop_gradient)
