"""How the frameworks name the kernels that belong to one op."""

import re

_GRADIENT = re.compile(r"((_double|_triple)?_grad|(_double)?_backward|_forward|_overrideable)+$")


def forward_name(kernel: str) -> str:
    """Return the name that a kernel shares with its gradients of every order, without `aten::` or a leading `_`."""
    return _GRADIENT.sub("", kernel.removeprefix("aten::").lstrip("_"))
