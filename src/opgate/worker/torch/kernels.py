"""Tells which overloads of an op share a kernel."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any

import torch

from opgate.worker.torch.names import label_of, qualified

_GENERATED_BY_TORCH = re.compile(r"/ATen/Register\w+\.cpp:")


def kernels_of(op: str, registered_at: Callable[[str], str | None]) -> tuple[str, ...]:
    """Return the backend's kernels for an op, each as the labels of its overloads with commas between.

    `registered_at` gives the place where the backend registered an overload. It is asked each time, because a test's
    own module may override a kernel. Only the forms that torch generates from one structured kernel share it.
    """
    structured = {} if "::" in op else _structured_kernels(op)
    kernels = defaultdict(list)
    for overload in structured or _schemas(op):  # a test's own module may define another overload of a custom op
        place = registered_at(overload)
        if place is not None:
            shared = structured.get(overload) if _GENERATED_BY_TORCH.search(place) else None
            kernels[shared or overload].append(label_of(overload))
    return tuple(",".join(labels) for labels in kernels.values())


@cache
def _structured_kernels(op: str) -> dict[str, str | None]:
    """Return each overload of an aten op, with the inputs of its structured kernel if it has one."""
    inputs = {overload: _inputs(schema) for overload, schema in _schemas(op).items()}
    structured = {inputs[overload] for overload in inputs if _delegates_to_out(overload)}
    return {overload: inputs[overload] if inputs[overload] in structured else None for overload in inputs}


def _schemas(op: str) -> dict[str, Any]:
    """Return the schema of each overload that the dispatcher has for an op, in place or not."""
    schemas = {}
    for name in (qualified(op), qualified(f"{op}_")):
        for schema in torch._C._jit_get_schemas_for_operator(name):
            schemas[f"{name}.{schema.overload_name}".removesuffix(".")] = schema
    return {overload: schemas[overload] for overload in sorted(schemas) if torch._C._dispatch_has_kernel(overload)}


def _inputs(schema: Any) -> str:
    return repr([(argument.name, str(argument.type)) for argument in schema.arguments if not argument.is_out])


def _delegates_to_out(overload: str) -> bool:
    """Return whether an overload is a form of a structured kernel. torch gives each such form this default."""
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(overload, "CompositeExplicitAutogradNonFunctional"))
