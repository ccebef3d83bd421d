"""Works out the value of a bound from its source and a frame. No code of the project runs for that."""

from __future__ import annotations

import ast
import inspect
import math
import operator
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from types import FrameType, MemberDescriptorType, ModuleType
from typing import Any

from opgate.worker.existing.checks.source import name_of

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.Gt: operator.gt,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda element, container: element in container,
}
_PURE = (abs, dict, float, int, len, max, min, pow, round, str, dict.get)
# NumPy stands in for the function or the method of the same name of any array type.
_AS_IN_NUMPY = {"abs", "max", "min", "maximum", "minimum", "mean", "std", "sum", "sqrt", "log", "log2", "spacing"}
_SAME_VALUES = {"tensor", "to_tensor", "array", "asarray", "float32", "float64", "item", "float", "cpu", "numpy"}
# The computed attributes of arrays and dtypes that only describe them. `T` would run a kernel.
_DESCRIBING = {"shape", "ndim", "size", "dtype", "device", "type", "eps", "tiny", "resolution", "max", "min"}
_ARRAYS = ("numpy", "torch", "paddle")
_PLAIN = ("builtins", "collections", "decimal", "fractions", *_ARRAYS)


class UnreadError(Exception):
    """An expression cannot be evaluated without a risk of side effects."""


def is_local(name: str, frame: FrameType) -> bool:
    """Return whether a name is one of a function's own variables."""
    code = frame.f_code
    return name in code.co_varnames or name in code.co_cellvars or name in code.co_freevars


class Values:
    """Evaluates expressions in one frame."""

    def __init__(self, frame: FrameType, returned: Mapping[ast.expr, Any], hide: Callable[[str], Any]) -> None:
        """`returned` holds what the functions and properties that the frame has just called gave."""
        self.has_read_locals = False
        self._frame = frame
        self._returned = returned
        self._hide = hide

    def read(self, node: ast.expr) -> Any:
        """Return the value of an expression, or raise UnreadError."""
        try:
            return self._copied(self._read(node))
        except Exception as error:
            raise UnreadError from error

    def _read(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant():
                return node.value
            case ast.Name() if is_local(node.id, self._frame):
                self.has_read_locals = True
                return self._frame.f_locals[node.id]
            case ast.Name():
                return self._global(node.id)
            case ast.Attribute() | ast.Call() if node in self._returned:
                return self._returned[node]
            case ast.Attribute():
                return _attribute(self._read(node.value), node.attr)
            case ast.Call():
                return self._call(node)
            case ast.Tuple() | ast.List():
                return tuple(map(self._read, node.elts))
            case ast.Dict():
                return {self._plain(key): self._read(value) for key, value in zip(node.keys, node.values, strict=True)}
            case ast.Subscript():
                container = self._plain(node.value)
                key = self._plain(node.slice)
                return {**container}[key] if isinstance(container, dict) else container[key]  # never `__missing__`
            case ast.IfExp():
                return self._read(node.body if self._plain(node.test) else node.orelse)
            case ast.BoolOp(op=ast.Or(), values=[first, second]):
                return self._plain(first) or self._read(second)
            case ast.UnaryOp():
                return _OPERATORS[type(node.op)](self._plain(node.operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _quietly(_OPERATORS[type(op)], self._plain(left), self._plain(right))
        raise UnreadError

    def _copied(self, value: Any) -> Any:
        """Copy tensors to the host. The kernels that run for that earn nothing."""
        if type(value) is tuple:
            return tuple(map(self._copied, value))
        if _package(value) not in ("torch", "paddle"):
            return value
        with self._hide(""):
            return _on_host(value)

    def _global(self, name: str) -> Any:
        return self._frame.f_globals[name] if name in self._frame.f_globals else self._frame.f_builtins[name]

    def _plain(self, node: Any) -> Any:
        """Return a value whose operators run neither a kernel nor code of the project."""
        value = self._copied(self._read(node))
        if _package(value) not in _PLAIN and not isinstance(value, Enum):
            raise UnreadError
        return value

    def _call(self, call: ast.Call) -> Any:
        name = name_of(call)
        args = [self._plain(argument) for argument in call.args]
        kwargs: dict[Any, Any] = {keyword.arg: self._read(keyword.value) for keyword in call.keywords}
        if isinstance(call.func, ast.Attribute):
            owner = self._plain(call.func.value)
            if isinstance(owner, ModuleType) and owner.__name__.partition(".")[0] not in ("math", *_ARRAYS):
                raise UnreadError
            if not isinstance(owner, ModuleType):
                args.insert(0, owner)
            if name in _SAME_VALUES:
                return args[0]
            if name in _AS_IN_NUMPY and not kwargs:
                return _quietly(getattr(sys.modules["numpy"], name), *args[: 2 if name.endswith("imum") else 1])
        function = self._read(call.func)
        is_cached = (
            type(function).__name__ == "_lru_cache_wrapper" and function.cache_info().currsize > 0
        )  # it has just been called
        is_type_info = name == "finfo" and str(function.__module__).startswith(_ARRAYS)
        if not is_cached and not is_type_info and not any(function is pure for pure in _PURE):
            raise UnreadError
        return function(*args, **kwargs)


def _attribute(owner: Any, name: str) -> Any:
    if type(owner) is ModuleType:
        return vars(owner)[name]
    value = inspect.getattr_static(owner, name)
    if callable(value) or not hasattr(type(value), "__get__"):
        return value
    is_field = isinstance(value, MemberDescriptorType) or isinstance(owner, tuple)
    if is_field or (_package(owner) in _ARRAYS and name in _DESCRIBING):
        return getattr(owner, name)
    raise UnreadError


def _package(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def _quietly(function: Callable[..., Any], *args: Any) -> Any:
    with sys.modules["numpy"].errstate(all="ignore"):
        return function(*args)


def _on_host(value: Any) -> Any:
    """Return a tensor as an array of NumPy, and anything else as it is."""
    if _package(value) == "torch" and hasattr(value, "detach"):
        with sys.modules["torch.utils._python_dispatch"]._disable_current_modes():
            return value.detach().cpu().double().numpy()
    if _package(value) == "paddle" and hasattr(value, "numpy"):
        return (value.astype("float32") if "bfloat16" in str(value.dtype) else value).numpy()
    return value


def as_number(bound: Any, loosest: Callable[..., float] = max) -> float:
    """Return the loosest number in a bound, or raise TypeError."""
    if type(bound) is float or type(bound) is int:
        return 0.0 if math.isnan(bound) else float(bound)
    if isinstance(bound, list | tuple):
        return loosest(as_number(element, loosest) for element in bound)
    bound = _on_host(bound)
    if _package(bound) == "numpy":
        return as_number(getattr(bound, loosest.__name__)().item())
    if _package(bound) in ("decimal", "fractions"):
        return float(bound)
    raise TypeError(type(bound))
