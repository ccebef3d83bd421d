"""torch's one mode. `opgate explain` copies this into stand-alone scripts, so it uses nothing of opgate's."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch


def to_device(array: Any, device: str, strided: bool = False) -> Any:
    """Return an array as a tensor on `device`. uint16 is bf16. A strided tensor is every other element of a buffer."""
    buffer = array
    if strided:
        buffer = np.stack([array, np.ones_like(array)], -1)
    if array.dtype == np.uint16:
        tensor = torch.from_numpy(buffer.view(np.int16)).view(torch.bfloat16)
    else:
        tensor = torch.from_numpy(buffer)
    tensor = tensor.to(device)
    if strided:
        return tensor[..., 0]
    return tensor


def to_host(tensor: Any) -> Any:
    """Return a tensor as a NumPy array, with bf16 as uint16 bits."""
    host = tensor.detach().cpu()
    if host.dtype == torch.bfloat16:
        return host.view(torch.int16).numpy().view(np.uint16)
    return host.numpy()


def eager(
    call: Callable[..., Any],
    inputs: list[Any],
    wanted: list[int],
    cotangents: dict[int, Any],
    device: str,
    strided: bool,
) -> list[Any]:
    """Run the op, and return its outputs, or the gradients of the inputs at the positions `wanted`."""
    unwatched = torch.utils._python_dispatch._disable_current_modes  # moving data about must not look like the op
    with unwatched():
        tensors = []
        for position, array in enumerate(inputs):
            tensor = to_device(array, device, strided)
            tensors.append(tensor.requires_grad_(position in wanted))
        output_gradients = [to_device(array, device) for array in cotangents.values()]
    if inputs:
        outputs = call(torch, *tensors)
    else:
        with torch.device(device):  # only an op without inputs must be told where to run
            outputs = call(torch)
    if not isinstance(outputs, tuple | list):
        outputs = [outputs]
    if wanted:
        targets = [outputs[position] for position in cotangents]
        sources = [tensors[position] for position in wanted]
        outputs = torch.autograd.grad(targets, sources, output_gradients)
    with unwatched():
        return [to_host(output) for output in outputs]
