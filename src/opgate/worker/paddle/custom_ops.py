"""Finds the ops that libraries have defined with PD_BUILD_OP."""

import re
from collections.abc import Callable
from typing import Any

import paddle

RECORDED = "custom::"
"""A trace has this before a custom op's name."""


def is_custom(kernel: str) -> bool:
    """Return whether a name is that of a loaded custom op, or would be that of its gradient."""
    return any(map(_is_loaded, {kernel, re.sub("(_grad){1,2}$", "", kernel)}))


def calling_custom_op(op: str) -> Callable[..., Any]:
    """Return the binding of an entry that names a custom op. The attributes' values follow the inputs, in order."""
    return lambda module, *inputs, **attrs: module._C_ops._run_custom_op(op, *inputs, *attrs.values())


def loaded_custom_ops() -> list[str]:
    """Return the loaded custom ops and their gradients."""
    core = paddle.base.core
    without_kernel = set(core.get_all_op_names()).difference(core._get_registered_phi_kernels("all"))
    return sorted(filter(is_custom, without_kernel))


def _is_loaded(op: str) -> bool:
    try:
        paddle.base.core.eager._get_custom_operator_inplace_map(op)
    except RuntimeError:
        return False
    return True
