"""Writes a case out as a script that needs the framework and NumPy alone."""

from __future__ import annotations

import ast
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
    """Stands in for a value and records each operation as source, so a binding's own source is never needed."""

    def __init__(self, text: str, lines: list[str] | None = None) -> None:
        self._text = text
        self._lines = [] if lines is None else lines

    def __repr__(self) -> str:
        return self._text

    def __getattr__(self, name: str) -> Code:
        return Code(f"{self}.{name}", self._lines)

    def __getitem__(self, key: Any) -> Code:
        return Code(f"{self}[{literal(key)}]", self._lines)

    def __call__(self, *args: Any, **kwargs: Any) -> Code:
        arguments = [literal(value) for value in args]
        arguments += [f"{key}={literal(value)}" for key, value in kwargs.items()]
        variable = f"t{len(self._lines)}"
        self._lines.append(f"{variable} = {self}({', '.join(arguments)})")
        return Code(variable, self._lines)

    def __iter__(self) -> Any:
        raise TypeError("a binding that unpacks a result cannot be written out; index the result")

    def __bool__(self) -> bool:
        raise TypeError("a binding that branches on a tensor cannot be written out")


def _define_operator(name: str, sign: str) -> None:
    """Let `Code` stand on either side of a binary operator."""

    def on_the_left(self: Code, other: Any) -> Code:
        return Code(f"({self} {sign} {literal(other)})", self._lines)

    def on_the_right(self: Code, other: Any) -> Code:
        return Code(f"({literal(other)} {sign} {self})", self._lines)

    setattr(Code, f"__{name}__", on_the_left)
    setattr(Code, f"__r{name}__", on_the_right)


for _name, _sign in _OPERATORS.items():
    _define_operator(_name, _sign)


def literal(value: Any) -> str:
    """Return Python source that evaluates to `value`."""
    if isinstance(value, np.ndarray):
        return f"np.array({value.ravel().tolist()}, {value.dtype.name!r}).reshape({value.shape})"
    if isinstance(value, dict):
        items = ", ".join(f"{key!r}: {literal(item)}" for key, item in value.items())
        return "{" + items + "}"
    if isinstance(value, list):
        items = ", ".join(literal(item) for item in value)
        return f"[{items}]"
    if isinstance(value, tuple):
        items = "".join(f"{literal(item)}, " for item in value)
        return f"({items})"
    if isinstance(value, np.generic):
        return repr(value.item())
    return repr(value)


def traced(name: str, function: Callable[..., Any], first: Sequence[str], inputs: Sequence[Tensor] = ()) -> str:
    """Return the source of a function that does what `function` does to the values named `first` and to `inputs`."""
    lines: list[str] = []
    arguments = [Code(parameter, lines) for parameter in first]
    for position, tensor in enumerate(inputs):
        argument = Code(f"x{position}", lines)
        # Real values, so that a binding can compute with them.
        vars(argument).update(shape=list(tensor.values.shape), ndim=tensor.values.ndim)
        arguments.append(argument)
    result = function(*arguments)
    lines.append(f"return {literal(result)}")
    parameters = ", ".join(repr(argument) for argument in arguments)
    body = "".join(f"    {line}\n" for line in lines)
    return f"def {name}({parameters}):\n{body}"


def definitions(function: Callable[..., Any]) -> str:
    """Return the source of `function`, with its module's plain imports and the module's functions that it calls."""
    module = sys.modules[function.__module__]
    sources = {}
    for name, member in vars(module).items():
        if inspect.isfunction(member) and member.__module__ == module.__name__:
            sources[name] = inspect.getsource(member)
    needed = _reachable_from(function.__name__, sources)
    imports = "".join(re.findall(r"^import .*\n", inspect.getsource(module), re.MULTILINE))
    functions = [source for name, source in sources.items() if name in needed]
    return "\n\n".join([imports, *functions])


def imported_by(runner: type) -> list[str]:
    """Return the vendor's modules that the files of a runner's classes import with a plain, top-level `import`."""
    modules = []
    for base in runner.__mro__:
        if base.__module__.partition(".")[0] in ("opgate", *sys.stdlib_module_names):
            continue
        for statement in ast.parse(inspect.getsource(sys.modules[base.__module__])).body:
            if isinstance(statement, ast.Import):
                modules += [alias.name for alias in statement.names]
    known = ("opgate", "numpy", "torch", *sys.stdlib_module_names)
    return [module for module in modules if module.partition(".")[0] not in known]


def _reachable_from(start: str, sources: dict[str, str]) -> set[str]:
    """Return `start` and the names of the functions in `sources` that it calls, directly or not."""
    reached = {start}
    pending = [start]
    while pending:
        caller_source = sources[pending.pop()]
        for name in sources:
            if name not in reached and re.search(rf"(?<![.\w]){name}\(", caller_source):
                reached.add(name)
                pending.append(name)
    return reached


def complete(test: str, body: str, check: Check) -> str:
    """Return the whole script for the test named `test`: a header, `body`, and a check of the results in `got`."""
    head = f"# {test}\nfrom __future__ import annotations\n\nfrom math import inf, nan\n"
    if check.verify is not None:
        return head + body + "print(got)\n"
    lines = ["expected = [  # dtype, values, tolerance"]
    for output in check.expected:
        row = (output.storage().dtype.name, output.values, check.allowed(output))
        lines.append(f"    {literal(row)},")
    lines.append("]")
    return head + body + "\n".join(lines) + _ENDING
