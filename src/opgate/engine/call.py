"""One call of a kernel, wherever it comes from."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

import numpy as np

from opgate.engine.tensors import FP8, Array, Tensor
from opgate.engine.traits import Traits
from opgate.model import DType

Shape = tuple[int, ...]
Binding = Callable[..., Any]
"""Applies an op. It takes the framework's module, and then the input tensors."""
MAIN = "main"
"""The key of the binding that most modes use."""


class Layout(Enum):
    """How a call's inputs lie in memory."""

    CONTIGUOUS = auto()
    EVERY_OTHER = auto()
    """The mode makes each input of every other element of a buffer."""
    VIEWS = auto()
    """Some operands are flat buffers, of which the binding takes views."""


@dataclass(frozen=True)
class Operand:
    """An input tensor. A large one is kept short, and takes its full size only while a framework needs it."""

    block: Tensor
    """All of the values, or a flat block that is repeated to fill `shape`."""
    shape: Shape
    source: str = ""
    """Python that gives the block, if that is shorter than its numbers."""
    helper: Callable[..., Any] | None = None
    """A function that `source` calls."""

    @classmethod
    def of(cls, tensor: Tensor) -> Operand:
        """Return the operand that holds a whole tensor."""
        return cls(tensor, tensor.values.shape)

    @property
    def dtype(self) -> DType:
        """Return the dtype in which a framework gets the values."""
        return self.block.dtype

    def values(self) -> Array:
        """Return all of the values, in a wide type."""
        return self._filled(self.block.values)

    def storage(self) -> Array:
        """Return a fresh array to hand to a framework."""
        return self._filled(self.block.storage())

    def held_in(self, dtype: DType) -> Operand:
        """Return the same values in a dtype that can hold them."""
        return replace(self, block=Tensor(self.block.values, dtype))

    def _filled(self, block: Array) -> Array:
        return block if block.shape == self.shape else np.resize(block, self.shape)


@dataclass(frozen=True, kw_only=True, eq=False)
class Call:
    """A kernel, how to reach it, and what to give it. Listing makes many calls, so values are drawn on first use."""

    op: str
    """The kernel that the bindings call."""
    kernel: str
    """The kernel under test: `op`, or that of its gradient."""
    dtype: DType
    bindings: Mapping[str, Binding]
    shapes: Sequence[Shape]
    """Of the inputs, as the op sees them."""
    draw_operands: Callable[[], Sequence[Operand]]
    layout: Layout = Layout.CONTIGUOUS
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """The arguments that are not tensors, by name. The bindings already hold them."""
    wanted: Sequence[int] = ()
    """The positions of the inputs whose gradients are the call's results. Empty for a forward call."""
    draw_grad_outputs: Callable[[], Mapping[int, Operand]] = dict
    traits: Traits = field(default_factory=Traits)
    form: str = ""
    """The overload that the bindings call, if a device that has the op may lack that one."""
    is_function: bool = False
    """The kernel is a plain function, which no witness can see. Its cell is entered whenever it is called."""
    stated_dtypes: Callable[[], Collection[DType]] = set
    """Gives those of the inputs and the outputs, as far as they are known before the call."""

    @property
    def has_fp8(self) -> bool:
        """Return whether an input or an output is in fp8."""
        return any(dtype in FP8 for dtype in self.stated_dtypes())

    @cached_property
    def operands(self) -> Sequence[Operand]:
        """Return the input tensors."""
        return self.draw_operands()

    @cached_property
    def grad_outputs(self) -> Mapping[int, Operand]:
        """Return the gradient that flows into each output, by the output's position."""
        return self.draw_grad_outputs() if self.wanted else {}

    @property
    def given(self) -> Sequence[Operand]:
        """Return all that the call is given: its inputs, and then the gradients that flow in."""
        return [*self.operands, *self.grad_outputs.values()]

    def arrays(self) -> dict[str, Any]:
        """Return fresh arrays for a framework: `inputs`, the positions whose gradients are `wanted`, `cotangents`."""
        return {
            "inputs": [operand.storage() for operand in self.operands],
            "wanted": list(self.wanted),
            "cotangents": {position: operand.storage() for position, operand in self.grad_outputs.items()},
        }
