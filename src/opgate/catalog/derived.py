"""What the families need that are made of other entries."""

import importlib
from collections.abc import Callable
from operator import attrgetter
from typing import Any

import numpy as np

from opgate.catalog.entry import Binding, Op
from opgate.catalog.gradient import gradient
from opgate.engine.tensors import Array

STEP = 2.0**-10
"""Large, so that the result is smooth enough to be differenced again. Two steps cancel most of the error."""
ERROR = 2.0**-18
"""Of such a reference, and of its own gradient."""


def entry_of(family: str, name: str) -> Op:
    """Return the first entry of a name in one of the built-in families."""
    entries: list[Op] = importlib.import_module(f"opgate.catalog.ops.{family}").OPS
    return next(op for op in entries if op.name == name)


def called(binding: Binding, module: Any, *inputs: Any, **attrs: Any) -> Any:
    """Apply a binding."""
    if isinstance(binding, str):
        return attrgetter(binding)(module)(*inputs, **attrs)
    return binding(module, *inputs, **attrs)


def backward(reference: Callable[..., Any], pointwise: bool) -> Callable[..., tuple[Array, ...]]:
    """Return the reference of an op's gradient. It takes the op's inputs, and then the gradient that flows in."""

    def gradients(*arguments: Array, **attrs: Any) -> tuple[Array, ...]:
        *inputs, flowing = arguments

        def outputs(*values: Array) -> list[Array]:
            return [np.asarray(reference(*values, **attrs))]

        def slope(position: int, step: float) -> Array:
            return gradient(outputs, inputs, position, [flowing], pointwise, step)

        return tuple((4 * slope(position, STEP) - slope(position, 2 * STEP)) / 3 for position in range(len(inputs)))

    return gradients
