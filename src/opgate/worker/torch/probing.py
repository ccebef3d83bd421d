"""Finds the dtypes of a kernel by calling it. torch's dispatcher does not list them."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from opgate.model import DType
from opgate.worker.torch.names import find

DTYPES = (
    *(DType.FP64, DType.FP32, DType.FP16, DType.BF16),
    *(DType.INT64, DType.INT32, DType.INT16, DType.INT8, DType.UINT8),
    *(DType.BOOL, DType.COMPLEX64, DType.COMPLEX128),
)
SHAPES = ((2, 2), (2,), (2, 2, 2), (2, 2, 2, 2), (2, 2, 2, 2, 2))
MAX_OVERLOADS = 3

Attempt = Callable[[DType], object]
"""Calls a kernel with the same arguments in any dtype."""

_NOT_IMPLEMENTED = re.compile(r"not implemented for '")
_ABOUT_TYPES = re.compile(
    r"implemented|support|type|float|double|half|integ|\bint|long|byte|complex|bool|\b(fp?|bf)(16|32|64)", re.IGNORECASE
)
_INDICES = re.compile(r"index|indices|offsets|lengths|pivots|repeats")
_MASKS = re.compile(r"mask|condition")


class CannotTryError(Exception):
    """An attempt has no arguments in this dtype."""


def accepted_dtypes(attempts: Iterable[Attempt]) -> list[DType]:
    """Return the dtypes that a kernel was not seen to refuse. One in which it fails for another reason stays."""
    refused: set[DType] = set()
    settled: set[DType] = set()
    for attempt in attempts:
        errors = {}
        for dtype in DTYPES:
            with contextlib.suppress(CannotTryError):
                errors[dtype] = _error_of(attempt, dtype)
        has_worked = None in errors.values()
        for dtype in errors.keys() - settled:
            error = errors[dtype]
            if error is None:
                refused.discard(dtype)
            elif _is_refusal(error, has_worked):
                refused.add(dtype)
        if has_worked:
            settled.update(errors)
        if settled.issuperset(DTYPES):
            break
    # Once valid arguments are known, a dtype for which there are none, such as int8 for a gradient, is left out.
    accepted = [dtype for dtype in DTYPES if dtype not in refused and (dtype in settled or not settled)]
    return accepted or list(DTYPES)  # a kernel that seems to refuse everything has refused the arguments


def _error_of(attempt: Attempt, dtype: DType) -> Exception | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            attempt(dtype)
    except CannotTryError:
        raise
    except Exception as error:
        return error
    return None


def _is_refusal(error: Exception, works_in_another_dtype: bool) -> bool:
    first_line = str(error).partition("\n")[0]
    if _NOT_IMPLEMENTED.search(first_line):
        return True
    if not works_in_another_dtype:
        return False
    return isinstance(error, NotImplementedError | TypeError | AssertionError) or bool(_ABOUT_TYPES.search(first_line))


def attempts_by_schema(overloads: Sequence[str], device: str) -> Iterator[Attempt]:
    """Yield calls with small arguments that are guessed from the overloads' schemas. Many are not valid."""
    found = sorted(map(find, overloads), key=lambda overload: overload._schema.is_mutable)
    for overload in found[:MAX_OVERLOADS]:
        for shape in SHAPES:
            yield partial(_call, overload, shape, device)


def _call(overload: Any, shape: tuple[int, ...], device: str, dtype: DType) -> None:
    args = []
    kwargs = {}
    for argument in overload._schema.arguments:
        value = _guess(argument, shape, device, getattr(torch, dtype.long_name))
        if argument.kwarg_only:
            kwargs[argument.name] = value
        else:
            args.append(value)
    overload(*args, **kwargs)


def _guess(argument: Any, shape: tuple[int, ...], device: str, dtype: Any) -> Any:
    """Return a harmless value for an argument. Tensors are made on the host, as the device may lack `fill_`."""
    kind = str(argument.real_type)
    if "Device" in kind:
        return torch.device(device)
    if "ScalarType" in kind:
        return dtype
    if argument.has_default_value():
        return argument.default_value
    if kind.startswith("Optional"):
        return None
    if "Tensor" in kind:
        if _INDICES.search(argument.name):
            tensor = torch.zeros(shape, dtype=torch.int64)
        elif _MASKS.search(argument.name):
            tensor = torch.ones(shape, dtype=torch.bool)
        else:
            tensor = torch.ones(0 if argument.is_out else shape, dtype=dtype)
        return [tensor.to(device)] if kind.startswith("List") else tensor.to(device)
    value: Any = 0 if re.search("dim|pad", argument.name) else 1
    if "bool" in kind:
        value = "mask" in argument.name
    return [value] * (argument.N or 1) if kind.startswith("List") else value
