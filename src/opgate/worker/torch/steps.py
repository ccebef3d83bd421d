"""`opgate.engine.mode.Steps` on torch. Scripts get a copy, so this uses nothing of opgate's but `modes`."""

from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from opgate.worker.torch.modes import applied, replacing, to_device, to_host, unwatched


def steps_on(
    device: str, call: Callable[..., Any], wanted: list[int], flowing_into: list[int], forms: dict[str, str]
) -> SimpleNamespace:
    """Return the steps of a call on a device. `flowing_into` are the outputs that get a gradient."""

    def upload(array: Any) -> Any:
        with unwatched():
            return to_device(array, device)

    def unwritten(count: int) -> Any:
        with unwatched():
            return to_host(torch.empty(count, dtype=torch.float32, device=device))

    def empty(count: int, like: Any) -> Any:
        with unwatched():
            return torch.empty(count, dtype=like.dtype, device=device)

    def download(tensor: Any) -> Any:
        with unwatched():
            return to_host(tensor)

    def view(buffer: Any, shape: list[int], strides: list[int], offset: int) -> Any:
        with unwatched():
            return buffer.as_strided(shape, strides, offset)

    def placement(tensor: Any) -> Any:
        strides = [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]
        return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, strides

    def overwrite(tensor: Any, array: Any) -> None:
        with unwatched(), torch.no_grad():
            tensor.copy_(to_device(array, "cpu"))

    def apply(tensors: list[Any], place: Any = None) -> list[Any]:
        count = len(tensors) - len(flowing_into)
        for position in wanted:
            tensors[position].requires_grad_()
        with replacing(forms, device, place) if forms else nullcontext():
            return applied(call, tensors[:count], wanted, dict(zip(flowing_into, tensors[count:], strict=True)), device)

    return SimpleNamespace(
        upload=upload,
        unwritten=unwritten,
        empty=empty,
        download=download,
        view=view,
        placement=placement,
        overwrite=overwrite,
        apply=apply,
        seed=torch.manual_seed,
    )
