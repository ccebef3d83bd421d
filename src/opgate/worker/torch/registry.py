"""Asks torch's dispatcher which kernels a device has."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

import torch

from opgate.worker.torch.names import op_of

TORCH_NAMESPACES = re.compile(
    r"_?(c10d\w*|dtensor|debug\w*|export|flex_lib|fsdp|inductor\w*|mkl\w*|native|onednn|onnx\w*|(rng)?prims|profiler"
    r"|quantiz\w*|sparse|static_runtime|streams|symm_mem|test)::"
)
"""torch's own machinery. Its ops are claimed only by a claims file."""
FRONT_DOORS = {
    "aten::convolution": ("aten::convolution_overrideable", "aten::_slow_conv2d_forward"),
    "aten::convolution_backward": (
        "aten::convolution_backward_overrideable",
        "aten::_slow_conv2d_backward.output_mask",
    ),
}
"""Composite ops that are claimed by a device that has one of the kernels behind them."""


def registered_overloads(dispatch_key: str, own_sources: Sequence[str]) -> dict[str, list[str]]:
    """Return the overloads for which a device has a kernel, by op. A custom op may have one kernel for all devices."""
    overloads = set(torch._C._dispatch_get_registrations_for_dispatch_key(dispatch_key))
    if own_sources:
        overloads = {overload for overload in overloads if _is_own(overload, dispatch_key, own_sources)}
    for overload in torch._C._dispatch_get_registrations_for_dispatch_key("CompositeExplicitAutograd"):
        if not overload.startswith("aten::") or not overloads.isdisjoint(FRONT_DOORS.get(overload, ())):
            overloads.add(overload)
    if "aten::empty_strided" in overloads and "aten::_copy_from" not in overloads:
        overloads.add("aten::copy_")  # the copies of a device in torch's own tree have no other name
    by_op = defaultdict(list)
    for overload in sorted(overloads):
        if not TORCH_NAMESPACES.match(overload):
            by_op[op_of(overload)].append(overload)
    return dict(by_op)


def runs_on(op: str, dispatch_key: str) -> bool:
    """Return whether an overload of an op has a kernel for a device, or one for all devices."""
    keys = (dispatch_key, "CompositeExplicitAutograd", "CompositeImplicitAutograd")
    names = torch._C._dispatch_get_all_op_names()
    overloads = [name for name in names if name.startswith(op) and op_of(name) == op]
    return any(torch._C._dispatch_has_kernel_for_dispatch_key(overload, key) for overload in overloads for key in keys)


def _is_own(overload: str, dispatch_key: str, own_sources: Sequence[str]) -> bool:
    """Return whether the kernel in force was registered in one of the backend's own files, as calls.h decides it."""
    if not overload.startswith("aten::"):
        return True
    for line in torch._C._dispatch_dump(overload).splitlines():
        if line.startswith(f"{dispatch_key}: "):
            return any(part in line.partition(" :: ")[0] for part in own_sources)
    return False
