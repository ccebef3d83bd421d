"""What a user's function can reach through the names in its code, without calling it."""

from collections.abc import Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

LIBRARIES = ("builtins", "numpy", "opgate", "paddle", "torch", "triton")
"""Their code is not looked into."""
DIFFERENTIABLE_CLASSES = ("Function", "PyLayer")


def reaches(start: object, wanted: object) -> bool:
    """Return whether a function is another one, or may call it."""
    return any(found is wanted for found in _reachable(start))


def has_own_backward(function: object) -> bool:
    """Return whether a function uses an `autograd.Function`, a `PyLayer`, or a custom op with a gradient."""
    for found in _reachable(function):
        if isinstance(found, type) and any(base.__name__ in DIFFERENTIABLE_CLASSES for base in found.__mro__):
            if "backward" in vars(found) and not _is_library(found):
                return True
        elif type(found).__name__ == "CustomOpDef" and vars(found).get("_backward_fn"):
            return True
    return False


def _reachable(start: object) -> list[object]:
    found = {id(start): start}
    waiting = [start]
    while waiting:
        for used in _used_by(waiting.pop()):
            if id(used) not in found:
                found[id(used)] = used
                waiting.append(used)
    return list(found.values())


def _used_by(value: Any) -> Iterator[object]:
    if isinstance(value, partial):
        yield value.func
    elif isinstance(value, FunctionType):
        yield from _named_in(value)
    elif callable(value) and not isinstance(value, type):
        yield getattr(value, "__self__", None)  # as of `Softmax.apply`
        yield getattr(value, "__func__", None)
        if not _is_library(type(value)):
            yield from (getattr(type(value), method, None) for method in ("__call__", "forward"))


def _named_in(function: FunctionType) -> Iterator[object]:
    yield getattr(function, "__wrapped__", None)
    if _is_library(function):
        return
    names = list(_names(function.__code__))
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or () if "empty" not in repr(cell)]
    seen = set()
    while values:
        value = values.pop()
        yield value
        if isinstance(value, ModuleType) and value not in seen:
            seen.add(value)
            values += [vars(value).get(name) for name in names]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(value: Any) -> bool:
    return str(value.__module__).partition(".")[0] in LIBRARIES
