"""What a user's function can reach through the names in its code, without calling it."""

import dis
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
    cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
    known = function.__globals__ | {name: cell.cell_contents for name, cell in cells if "empty" not in repr(cell)}
    yield from _loaded_by(function.__code__, known)


def _loaded_by(code: CodeType, known: dict[str, Any]) -> Iterator[object]:
    """Yield the outer values that some code names, and what it takes from those that are modules."""
    value = None
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
            value = known.get(instruction.argval)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, ModuleType):
            value = vars(value).get(instruction.argval)
        else:
            value = None
        yield value
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loaded_by(constant, known)


def _is_library(value: Any) -> bool:
    return str(value.__module__).partition(".")[0] in LIBRARIES
