"""Writes a case as straight lines. They do what `modes.eager` does."""

from collections.abc import Callable
from typing import Any

from opgate.catalog import Case, Tensor
from opgate.engine import script
from opgate.model import DType

PLAIN = "got = [output.detach().cpu().numpy() for output in outputs]"
WITH_BF16 = [
    "bits = lambda each: each.view(torch.uint16) if each.dtype == torch.bfloat16 else each  # NumPy has no bf16",
    "got = [bits(output.detach().cpu()).numpy() for output in outputs]",
]


def eager(case: Case, gradient: bool, binding: Callable[..., Any], device: str) -> list[str]:
    """Return the lines that run a case that has inputs."""
    lines = []
    for position, operand in enumerate(case.inputs):
        wanted = ".requires_grad_()" if gradient and position in case.differentiated else ""
        lines.append(f"x{position} = {_tensor(operand, device)}{wanted}")
    lines += script.call_lines(binding, "torch", case)
    if gradient:
        flowing = [script.Code(_tensor(each, device)) for each in case.cotangents.values()]
        lines.append(f"outputs = torch.autograd.grad({script.gradient_arguments(case)}, {flowing})")
    has_bf16 = any(each.dtype is DType.BF16 for each in (*case.inputs, *case.expected))
    return lines + (WITH_BF16 if has_bf16 else [PLAIN])


def _tensor(tensor: Tensor, device: str) -> str:
    text = f"torch.tensor({script.tensor_literal(tensor)}, dtype=torch.{tensor.dtype.long_name})"
    return text if device == "cpu" else f"{text}.to({device!r})"
