"""Writes a case out as a script that needs the framework and NumPy alone."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opgate.catalog import Tensor
from opgate.catalog.compare import Check

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "matmul": "@", "pow": "**", "gt": ">", "lt": "<"}
_ENDING = """
for n, (actual, (dtype, values, allowed)) in enumerate(zip(got, expected, strict=True)):
    assert actual.dtype == dtype, f"result {n} is {actual.dtype}, expected {dtype} (uint16 stands for bf16)"
    assert actual.shape == values.shape, f"result {n} has the shape {actual.shape}, expected {values.shape}"
    if dtype == "uint16":
        actual = np.asarray(actual.astype(np.uint32) << np.uint32(16)).view(np.float32)
    with np.errstate(invalid="ignore"):
        close = np.abs(actual.astype(float) - values) <= allowed
    right = close | (actual == values) | ((actual != actual) & (values != values))
    assert right.all(), f"result {n} is wrong: got {actual[~right]}, expected {values[~right]}"
print("the results are right")
"""


class Code:
    """Stands for a value, and writes down what is done with it. So a binding's own source is never needed."""

    def __init__(self, text: str, lines: list[str] | None = None) -> None:
        self._text, self._lines = text, [] if lines is None else lines

    def __repr__(self) -> str:
        return self._text

    def __getattr__(self, name: str) -> Code:
        return Code(f"{self}.{name}", self._lines)

    def __getitem__(self, key: Any) -> Code:
        return Code(f"{self}[{literal(key)}]", self._lines)

    def __call__(self, *args: Any, **kwargs: Any) -> Code:
        given = [*map(literal, args), *(f"{key}={literal(value)}" for key, value in kwargs.items())]
        self._lines.append(f"{(name := f't{len(self._lines)}')} = {self}({', '.join(given)})")
        return Code(name, self._lines)

    def __iter__(self) -> Any:
        raise TypeError("a binding that unpacks a result cannot be written out; index the result")

    def __bool__(self) -> bool:
        raise TypeError("a binding that branches on a tensor cannot be written out")


def _define(name: str, sign: str) -> None:
    setattr(Code, f"__{name}__", lambda self, other: Code(f"({self} {sign} {literal(other)})", self._lines))
    setattr(Code, f"__r{name}__", lambda self, other: Code(f"({literal(other)} {sign} {self})", self._lines))


for _name, _sign in _OPERATORS.items():
    _define(_name, _sign)


def literal(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"np.array({value.ravel().tolist()}, {value.dtype.name!r}).reshape({value.shape})"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {literal(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, tuple):
        return f"({''.join(f'{literal(each)}, ' for each in value)})"
    return repr(value.item() if isinstance(value, np.generic) else value)


def traced(name: str, function: Callable[..., Any], first: Sequence[str], inputs: Sequence[Tensor] = ()) -> str:
    """The definition of a function that does what `function` does to the values named `first` and to the inputs."""
    lines: list[str] = []
    arguments = [Code(each, lines) for each in [*first, *(f"x{n}" for n in range(len(inputs)))]]
    for argument, tensor in zip(arguments[len(first) :], inputs, strict=True):
        vars(argument).update(shape=list(tensor.values.shape), ndim=tensor.values.ndim)
    result = function(*arguments)
    body = [*lines, f"return {literal(result)}"]
    return f"def {name}({', '.join(map(repr, arguments))}):\n" + "".join(f"    {line}\n" for line in body)


def definitions(function: Callable[..., Any]) -> str:
    """The source of a function, after its module's imports and the functions of that module which it uses."""
    module = sys.modules[function.__module__]
    sources = {
        name: inspect.getsource(each)
        for name, each in vars(module).items()
        if inspect.isfunction(each) and each.__module__ == module.__name__
    }
    used = [function.__name__]
    for name in used:
        used += [each for each in sources if each not in used and re.search(rf"(?<![.\w]){each}\(", sources[name])]
    imports = "".join(re.findall(r"^import .*\n", inspect.getsource(module), re.MULTILINE))
    return "\n\n".join([imports, *(source for name, source in sources.items() if name in used)])


def complete(test: str, body: str, check: Check) -> str:
    rows = (literal((each.storage().dtype.name, each.values, check.allowed(each))) for each in check.expected)
    expected = "expected = [  # dtype, values, tolerance\n" + "".join(f"    {row},\n" for row in rows) + "]"
    head = f"# {test}\nfrom __future__ import annotations\n\nfrom math import inf, nan\n"
    return head + body + (expected + _ENDING if check.verify is None else "print(got)\n")
