"""Arguments for an op that has no catalog entry, where its schema alone shows some that are in range.

A kernel may trust its sizes, indices and saved tensors, and read or write beyond a buffer if they do not fit. So an
op that takes any of those is not called.
"""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from opgate.engine.mode import OUT
from opgate.model import DType
from opgate.worker.torch.forms import forms_of
from opgate.worker.torch.names import find, op_of
from opgate.worker.torch.probing import DTYPES, Attempt

SHAPES = ((2, 2), (2,), (2, 2, 2), (2, 2, 2, 2), (2, 2, 2, 2, 2))
NO_ELEMENTS = (0, 0, 0, 0)
MAX_OVERLOADS = 3

_POSITIONS = re.compile(r"ind(ex|ices)|idx|\bids?\b|_ids?\b|offset|length|_lens?\b|pivot|repeats|target|table|slot|pos")
_MASKS = re.compile(r"mask|condition")
_DIMENSIONS = re.compile(r"dims?|axis")
_TRUSTS_ITS_CALLER = re.compile(r"aten::(_(?!_|foreach_)|native_|slow_|thnn_|mkl|cudnn_|miopen_)|aten::\w*_backward")
_HAS_LIBRARY: dict[str, Callable[[], object]] = {
    "cudnn": lambda: torch.backends.cudnn.is_available() and not torch.version.hip,
    "miopen": lambda: torch.version.hip,
    "mkldnn": lambda: torch.backends.mkldnn.is_available(),
}
"""The libraries after which ops are named. A build that lacks one still registers its ops, as stubs."""


def attempts_by_schema(overloads: Sequence[str], device: str) -> Iterator[Attempt]:
    """Yield calls in which all tensors have one small shape, and hold ones."""
    plain = dict.fromkeys(_without_out(find(overload)) for overload in overloads)
    found = sorted(plain, key=lambda overload: overload._schema.is_mutable)
    if found and _lacks_library(found[0].name()):  # a stub reads no argument, and these hold nothing to read
        yield _attempt(found[0], NO_ELEMENTS, device)
        return
    for overload in list(filter(_takes_any_values, found))[:MAX_OVERLOADS]:
        is_vetted = device != "cpu" and overload.name().startswith("aten::")
        for shape in SHAPES:
            if not is_vetted or _cpu_accepts(overload, shape):
                yield _attempt(overload, shape, device)


def _without_out(overload: Any) -> Any:
    """Return the plain overload that calls an `out=` kernel, if there is one. It knows the output's dtype and size."""
    for plain, out in forms_of(op_of(overload.name()), OUT, "CPU").items():
        if out == str(overload) and overload.namespace == "aten":
            return find(plain.replace(".", "::", 1))
    return overload


def _attempt(overload: Any, shape: tuple[int, ...], device: str) -> Attempt:
    return {dtype: partial(_call, overload, shape, device, dtype) for dtype in DTYPES}


def _lacks_library(name: str) -> bool:
    return name.startswith("aten::") and any(word in name and not has() for word, has in _HAS_LIBRARY.items())


def _takes_any_values(overload: Any) -> bool:
    """Return whether an overload has no argument that says where to read or to write."""
    tensors = 0
    for argument in overload._schema.arguments:
        kind = str(argument.real_type)
        if argument.has_default_value() or argument.is_out:
            continue
        if "Tensor" in kind:
            tensors += 1
            if _POSITIONS.search(argument.name) and "Optional" not in kind:
                return False
        elif not kind.startswith("Optional") and not _is_plain_number(argument.name, kind):
            return False
    if tensors > 1 and _TRUSTS_ITS_CALLER.match(overload.name()):
        return torch.Tag.pointwise in overload.tags
    return True


def _is_plain_number(name: str, kind: str) -> bool:
    is_integer = re.search(r"\bint\b|SymInt", kind)
    if is_integer:
        return bool(_DIMENSIONS.fullmatch(name))
    return bool(re.search(r"number|Scalar|float|complex|bool|Device", kind))


def _cpu_accepts(overload: Any, shape: tuple[int, ...]) -> bool:
    """Return whether torch's own kernel takes these shapes. A device's kernel may not check them."""
    for dtype in (DType.FP32, DType.INT64, DType.COMPLEX64, DType.BOOL):
        with contextlib.suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            _call(overload, shape, "cpu", dtype)
            return True
    return False


def _call(overload: Any, shape: tuple[int, ...], device: str, dtype: DType) -> None:
    args = []
    kwargs = {}
    is_aten = overload.name().startswith("aten::")
    for argument in overload._schema.arguments:
        # torch's own ops give an empty `out` its size. A custom op may write to it as it is.
        own_shape = (0,) if argument.is_out and is_aten else shape
        value = _guess(argument, own_shape, device, getattr(torch, dtype.long_name))
        if argument.kwarg_only:
            kwargs[argument.name] = value
        else:
            args.append(value)
    overload(*args, **kwargs)


def _guess(argument: Any, shape: tuple[int, ...], device: str, dtype: Any) -> Any:
    """Return a value for an argument. Tensors are made on the host, as the device may lack `fill_`."""
    kind = str(argument.real_type)
    if "Device" in kind:
        return torch.device(device)
    if "ScalarType" in kind:
        return dtype
    if argument.has_default_value():
        return argument.default_value
    if kind.startswith("Optional"):
        return None
    value: Any = 0 if _DIMENSIONS.fullmatch(argument.name) else 1
    if "Tensor" in kind:
        value = torch.ones(shape, dtype=torch.bool if _MASKS.search(argument.name) else dtype).to(device)
    elif "bool" in kind:
        value = "mask" in argument.name
    return [value] * (argument.N or 1) if kind.startswith("List") else value
