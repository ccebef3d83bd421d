"""How torch's names of ops become the ops of cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch


def op_of(overload: str) -> str:
    """Return `add` for `aten::add_.Tensor`, and `acme::swiglu` for `acme::swiglu.out`."""
    name = overload.partition(".")[0].removeprefix("aten::")
    return name if name.endswith("__") else name.removesuffix("_")  # in place or not, it is one op


def label_of(overload: str) -> str:
    """Return an overload's name as `torch.ops` spells it, without aten's namespace."""
    name = overload.removeprefix("aten::")
    return name if "." in name else f"{name}.default"


def qualified(name: str) -> str:
    """Return the dispatcher's name for an op, or for the label of an overload."""
    name = name.removesuffix(".default")
    return name if "::" in name else f"aten::{name}"


def find(overload: str) -> Any:
    """Return the object in `torch.ops` for a name such as `aten::add.Tensor` or `aten::relu`."""
    namespace, _, name = overload.partition("::")
    packet, _, suffix = name.partition(".")
    return getattr(getattr(getattr(torch.ops, namespace), packet), suffix or "default")


def all_ops() -> set[str]:
    """Return every op that is defined at this moment."""
    return {op_of(overload) for overload in torch._C._dispatch_get_all_op_names()}


class Spelling:
    """A claims file may name a custom op without its namespace, if no other op has that name. Its cells keep that."""

    def __init__(self, declared: Sequence[str]) -> None:
        self._declared = frozenset(declared)

    def as_claimed(self, op: str) -> str:
        """Return the name that an op has in cells."""
        if op in self._declared:
            return op
        if f"aten::{op}" in self._declared:
            return f"aten::{op}"
        bare = op.rpartition("::")[2]
        if bare in self._declared and self.meant_by(bare) == op:
            return bare
        return op

    def meant_by(self, name: str) -> str | None:
        """Return the op that a name of a cell or of a catalog entry stands for, or None if there is no one such op."""
        name = name.removeprefix("aten::")
        namespace, _, bare = name.rpartition("::")
        ops = getattr(torch.ops, namespace or "aten")
        if hasattr(ops, bare) or hasattr(ops, f"{bare}_"):
            return name
        if namespace:
            return None
        # An op is looked for anew each time: a test's own module may define it.
        custom = [op for op in all_ops() if op.endswith(f"::{name}")]
        return custom[0] if len(custom) == 1 else None
