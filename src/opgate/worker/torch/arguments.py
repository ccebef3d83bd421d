"""Finds what a call gives each argument in its op's schema."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from opgate.worker.torch.names import label_of, op_of


def passed_to(op: str, make_call: Callable[[], object]) -> list[tuple[str, Any]]:
    """Make a call, and return the arguments that reach the overloads of `op`, each named as in `add.Tensor:alpha`."""
    passed = []

    class Watching(torch.utils._python_dispatch.TorchDispatchMode):  # type: ignore[misc]
        _should_skip_dynamo = classmethod(lambda _: False)  # or it would import dynamo, for a second

        def __torch_dispatch__(self, overload: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            if op_of(overload.name()) == op:
                passed.extend(_by_schema(overload, args, kwargs or {}))
            return overload(*args, **(kwargs or {}))

    with Watching():
        make_call()
    return passed


def _by_schema(overload: Any, args: Any, kwargs: dict[str, Any]) -> list[tuple[str, Any]]:
    found = []
    label = label_of(overload.name()).removesuffix(".default")
    for position, argument in enumerate(overload._schema.arguments):
        is_operand = str(argument.type) in ("Tensor", "List[Tensor]", "List[Optional[Tensor]]")
        if is_operand or argument.name in ("device", "layout", "pin_memory"):  # the backend decides these
            continue
        value = args[position] if position < len(args) else kwargs.get(argument.name, argument.default_value)
        is_object = isinstance(value, torch.Tensor | torch.Generator)
        found.append((f"{label}:{argument.name}", "given" if is_object else value))
    return found
