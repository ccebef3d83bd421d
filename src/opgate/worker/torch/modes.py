"""torch's one mode. `opgate explain` copies this into stand-alone scripts, so it uses nothing of opgate's."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch


def to_device(array: Any, device: str, strided: bool = False) -> Any:
    """bf16 is uint16 bits. A strided tensor is every other element of a buffer."""
    whole = np.stack([array, np.ones_like(array)], -1) if strided else array
    bits = array.dtype == np.uint16
    tensor = (torch.from_numpy(whole.view(np.int16)).view(torch.bfloat16) if bits else torch.from_numpy(whole)).to(
        device
    )
    return tensor[..., 0] if strided else tensor


def to_host(tensor: Any) -> Any:
    host = tensor.detach().cpu()
    return host.view(torch.int16).numpy().view(np.uint16) if host.dtype == torch.bfloat16 else host.numpy()


def eager(
    call: Callable[..., Any],
    inputs: list[Any],
    wanted: list[int],
    cotangents: dict[int, Any],
    device: str,
    strided: bool,
) -> list[Any]:
    unwatched = torch.utils._python_dispatch._disable_current_modes  # moving data about must not look like the op
    with unwatched():
        tensors = [to_device(each, device, strided).requires_grad_(n in wanted) for n, each in enumerate(inputs)]
        flowing = [to_device(each, device) for each in cotangents.values()]
    with contextlib.nullcontext() if inputs else torch.device(device):  # only then must the op be told where to run
        outputs = call(torch, *tensors)
    outputs = list(outputs) if isinstance(outputs, tuple | list) else [outputs]
    if wanted:
        outputs = torch.autograd.grad([outputs[n] for n in cotangents], [tensors[n] for n in wanted], flowing)
    with unwatched():
        return [to_host(each) for each in outputs]
