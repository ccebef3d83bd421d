"""Finds the in-place and `out=` forms of an op's overloads."""

from __future__ import annotations

from functools import cache
from typing import Any

import torch

from opgate.engine.mode import IN_PLACE, OUT

TENSOR_OPTIONS = ("dtype", "layout", "device", "pin_memory")
"""A factory's `out=` form takes these from its output."""


@cache
def forms_of(op: str, form: str, dispatch_key: str) -> dict[str, str]:
    """Return the overload to call in place of each plain overload of an op. Both are spelt as in `aten.add.Tensor`."""
    candidates = _overloads(op) if form == OUT else _overloads(f"{op}_")
    found = {}
    for plain in _overloads(op):
        returns = plain._schema.returns
        gives_new_tensors = all(str(result.type) == "Tensor" and result.alias_info is None for result in returns)
        if plain._schema.is_mutable or not returns or not gives_new_tensors:
            continue
        for candidate in candidates:
            if _is_form_of(plain, candidate, form) and not _is_only_a_copy(candidate, dispatch_key):
                found[str(plain)] = str(candidate)
    return found


def has_own_kernel(overload: str, dispatch_key: str) -> bool:
    """Return whether a device has registered an overload that is spelt as in `aten.add.Tensor`."""
    name = overload.replace(".", "::", 1).removesuffix(".default")
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, dispatch_key))


@cache
def is_functional(op: str) -> bool:
    """Return whether an op has schemas, and none of them lets it write to an input."""
    overloads = [*_overloads(op), *_overloads(f"{op}_")]
    inputs = [argument for overload in overloads for argument in overload._schema.arguments if not argument.is_out]
    return bool(overloads) and not any(each.alias_info and each.alias_info.is_write for each in inputs)


def _overloads(op: str) -> list[Any]:
    namespace, _, name = op.rpartition("::")
    packet = getattr(getattr(torch.ops, namespace or "aten"), name, None)
    if packet is None:
        return []
    overloads = [getattr(packet, each) for each in packet.overloads()]
    return [overload for overload in overloads if torch._C._dispatch_has_kernel(overload.name())]


def _is_form_of(plain: Any, candidate: Any, form: str) -> bool:
    outs = [argument for argument in candidate._schema.arguments if argument.is_out]
    if form == IN_PLACE:
        return len(plain._schema.returns) == 1 and not outs and _inputs(plain) == _inputs(candidate)
    is_factory = "pin_memory" in dict(_inputs(plain))
    wanted = [(name, kind) for name, kind in _inputs(plain) if not (is_factory and name in TENSOR_OPTIONS)]
    return len(outs) == len(plain._schema.returns) and wanted == _inputs(candidate)


def _inputs(overload: Any) -> list[tuple[str, str]]:
    return [(argument.name, str(argument.type)) for argument in overload._schema.arguments if not argument.is_out]


def _is_only_a_copy(overload: Any, dispatch_key: str) -> bool:
    """Return whether torch made the form up, of the plain overload and a copy, and the device has left it so."""
    is_registered = torch._C._dispatch_has_kernel_for_dispatch_key(overload.name(), dispatch_key)
    return torch.Tag.generated in overload.tags and not is_registered
