"""`opgate.engine.mode.Steps` on Paddle. Scripts get a copy, so this uses nothing of opgate's but the modes."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
import paddle

from opgate.worker.paddle.in_place import replacing
from opgate.worker.paddle.modes import Program, applied, to_device, to_host


def eager_steps(call: Callable[..., Any], wanted: list[int], flowing_into: list[int], in_place: str) -> SimpleNamespace:
    """Return the steps of a call. `flowing_into` get a gradient, and `in_place` may name an op to run in that form."""

    def apply(tensors: list[Any], place: Any = None) -> list[Any]:
        count = len(tensors) - len(flowing_into)
        for position in wanted:
            tensors[position].stop_gradient = False
        gradients = dict(zip(flowing_into, tensors[count:], strict=True))
        with replacing(in_place, place) if in_place else nullcontext():
            return applied(lambda *inputs: call(paddle, *inputs), tensors[:count], wanted, gradients)

    return steps_with(apply)


def program_steps(build: Callable[[], Program]) -> SimpleNamespace:
    """Return steps that all go through one program, and so through what its kernels have cached."""
    program = functools.cache(build)

    def apply(tensors: list[Any]) -> list[Any]:
        # A library may cache by thread. With several threads, a stale one would show only by chance.
        before = paddle.get_flags("FLAGS_new_executor_serial_run")
        paddle.set_flags({"FLAGS_new_executor_serial_run": True})
        try:
            return program()(tensors)
        finally:
            paddle.set_flags(before)

    return steps_with(apply)


def steps_with(apply: Callable[..., list[Any]]) -> SimpleNamespace:
    """Return the steps on the current device."""

    def unwritten(count: int) -> Any:
        return np.array(paddle.empty([count], "float32"))

    def view(buffer: Any, shape: list[int], strides: list[int], offset: int) -> Any:
        return paddle.as_strided(buffer, shape, strides, offset * buffer.element_size())

    def placement(tensor: Any) -> Any:
        return None  # Paddle may replace a strided input with a dense copy

    def overwrite(tensor: Any, array: Any) -> None:
        tensor.detach().copy_(to_device(array), True)

    return SimpleNamespace(
        upload=to_device,
        unwritten=unwritten,
        empty=lambda count, like: paddle.empty([count], like.dtype),
        download=to_host,
        view=view,
        placement=placement,
        overwrite=overwrite,
        apply=apply,
        seed=paddle.seed,
    )
