"""Copies a function into a script, with all that it uses."""

from __future__ import annotations

import ast
import dis
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from types import CodeType, ModuleType
from typing import Any

from opgate.engine.call import Operand
from opgate.engine.script import Code, literal

_IMPORTABLE = {*sys.stdlib_module_names, "numpy", "paddle", "torch"}


def definitions(function: Callable[..., Any], name: str = "") -> str:
    """Return source that defines a function, after the imports, constants and functions that it needs.

    Raise TypeError if it uses anything that a script cannot hold.
    """
    sources: dict[str, str] = {}
    _define(name or function.__name__, function, sources, set())
    imports = [source for source in sources.values() if source.startswith(("import ", "from "))]
    return "\n\n".join(["\n".join(imports), *(source for source in sources.values() if source not in imports)]) + "\n"


def called(function: Callable[..., Any], module: Any, *arguments: Any) -> Any:
    """Call a function with the framework's module. While a binding is written out, copy the function instead."""
    if not isinstance(module, Code):
        return function(module, *arguments)
    module._lines.extend(definitions(function).strip().splitlines())
    return Code(function.__name__, module._lines)(module, *arguments)


def calls_other_code(function: Callable[..., Any]) -> bool:
    """Return whether a function uses a module or a function from outside itself, other than NumPy and `math`."""
    if not inspect.isfunction(function):
        return True
    used = [function.__globals__.get(name) for name in _globals_in(function.__code__)]
    used += [cell.cell_contents for cell in function.__closure__ or ()]
    used += [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    for value in used:
        is_plain = isinstance(value, int | float | str | tuple | None)
        if not is_plain and getattr(value, "__name__", "") not in ("numpy", "math"):
            return True
    return False


def helpers_of(operands: Iterable[Operand]) -> list[str]:
    """Return the definitions of the functions that some operands' sources call, once each."""
    return list(dict.fromkeys(definitions(operand.helper) for operand in operands if operand.helper))


def _define(name: str, value: Any, sources: dict[str, str], seen: set[str]) -> None:
    if name in seen:
        return
    seen.add(name)
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or "builtins"
    package = module.partition(".")[0]
    if isinstance(value, ModuleType) and package != "opgate":
        sources[name] = f"import {module}" if module == name else f"import {module} as {name}"
    elif inspect.isfunction(inspect.unwrap(value)) and not _is_from_library(inspect.unwrap(value)):
        _define_function(name, inspect.unwrap(value), sources, seen)
    elif callable(value) and package in _IMPORTABLE and hasattr(value, "__name__"):
        sources[name] = f"from {module} import {value.__name__} as {name}"
    elif callable(value) or isinstance(value, ModuleType) or (text := literal(value)).startswith("<"):
        raise TypeError(f"it uses {name}, which a script cannot hold; use only NumPy, functions and plain values")
    else:
        sources[name] = f"{name} = {text}"


def _is_from_library(function: Any) -> bool:
    return str(function.__module__).partition(".")[0] in _IMPORTABLE


def _define_function(name: str, function: Any, sources: dict[str, str], seen: set[str]) -> None:
    node = _node_of(function)
    for inner in ast.walk(node):  # a script does not import what annotations name
        if isinstance(inner, ast.FunctionDef):
            inner.returns = None
        elif isinstance(inner, ast.arg):
            inner.annotation = None
    outside = [*getattr(node, "decorator_list", ()), node.args]
    used = [inner.id for part in outside for inner in ast.walk(part) if isinstance(inner, ast.Name)]
    known = {**function.__globals__, **inspect.getclosurevars(function).nonlocals}
    for needed in [*used, *_globals_in(function.__code__), *function.__code__.co_freevars]:
        if needed in known:
            _define(needed, known[needed], sources, seen)
    if isinstance(node, ast.Lambda):
        sources[name] = f"{name} = {ast.unparse(node)}"
    else:
        sources[name] = ast.unparse(node) + ("" if node.name == name else f"\n\n{name} = {node.name}")


def _node_of(function: Any) -> ast.FunctionDef | ast.Lambda:
    """Return a function's definition. Of several lambdas on one line, it is the one with its arguments and names."""
    code = function.__code__
    lines, _ = inspect.findsource(function)
    for node in ast.walk(ast.parse("".join(lines))):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            first_line = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
            arguments = tuple(argument.arg for argument in (*node.args.posonlyargs, *node.args.args))
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            is_alike = arguments == code.co_varnames[: code.co_argcount] and names.issuperset(_globals_in(code))
            if first_line == code.co_firstlineno and (is_alike or isinstance(node, ast.FunctionDef)):
                return node
    raise TypeError(f"the source of {function.__name__} cannot be found")


def _globals_in(code: CodeType) -> Iterator[str]:
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from (name for name in _globals_in(constant) if not name.startswith("__"))
