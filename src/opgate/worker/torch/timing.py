"""Prepares an op to be timed: its inputs go to the device once, and its outputs stay there."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from opgate.worker.torch.modes import creating_on, to_device, unwatched


def eager(call: Callable[..., Any], inputs: list[Any], wanted: list[int], device: str) -> Callable[[int], None]:
    """Return a function that runs the op, or only its gradient, so many times, and then waits for the device."""
    with unwatched():
        tensors = [to_device(array, device).requires_grad_(number in wanted) for number, array in enumerate(inputs)]
    once = partial(call, torch, *tensors)
    if wanted:
        outputs = once()
        target = next(each for each in (outputs if isinstance(outputs, tuple | list) else [outputs]) if each.grad_fn)
        flowing = torch.ones(target.shape, dtype=target.dtype).to(device)
        sources = [tensors[position] for position in wanted]
        once = partial(torch.autograd.grad, target, sources, flowing, retain_graph=True, allow_unused=True)
    module = getattr(torch, device)
    marker = torch.zeros(1).to(device)
    wait = getattr(module, "synchronize", marker.cpu)  # reading a value back waits too

    def run(count: int) -> None:
        with creating_on(device) if not inputs else contextlib.nullcontext():
            for _ in range(count):
                once()
        wait()

    return run
