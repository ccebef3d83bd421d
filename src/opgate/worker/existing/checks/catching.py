"""Reads from a function's source what becomes of an exception that is raised in one of its lines."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from types import FrameType

from opgate.worker.existing.checks.source import Function, holds, name_of, source_of

ErrorClasses = tuple[str, ...]
"""The names of an exception's class and of its bases."""

_ASSERTION = ("AssertionError", "Exception", "BaseException")
_RETRYING_DECORATOR = re.compile(r"retry|retries|backoff|on_exception", re.IGNORECASE)
_ONLY_SAYS = re.compile(r"print|log|warn|info|debug|error|exception|skip|xfail")


class Fate(Enum):
    """What a function does with an exception."""

    ESCAPES = auto()
    EXPECTED = auto()
    """The function fails unless the exception is raised, or it checks the exception."""
    RETRIED = auto()
    IGNORED = auto()
    HANDLED = auto()


@functools.lru_cache(maxsize=4096)
def fate_at(path: str, line: int, error: ErrorClasses) -> Fate:
    """Return what the function that holds a line does with an exception from that line."""
    around = source_of(path).statements_at(line)
    for position, statement in enumerate(around):
        if isinstance(statement, Function):
            is_retried = any(_RETRYING_DECORATOR.search(name_of(node)) for node in statement.decorator_list)
            return Fate.RETRIED if is_retried else Fate.ESCAPES
        fate = _fate_in(statement, line, error)
        if fate in (Fate.IGNORED, Fate.HANDLED) and _is_tried_until_it_works(statement, around[position + 1 :]):
            return Fate.RETRIED
        if fate is not Fate.ESCAPES:
            return fate
    return Fate.ESCAPES


def may_fail(frames: Sequence[FrameType], lines: Sequence[int]) -> bool:
    """Return whether the test can pass though the check that these frames are making fails. The innermost is first."""
    for frame, line in zip(frames, lines, strict=True):
        fate = fate_at(frame.f_code.co_filename, line, _ASSERTION)
        if fate is not Fate.ESCAPES:
            return fate in (Fate.IGNORED, Fate.RETRIED)
    return False


def _fate_in(statement: ast.stmt, line: int, error: ErrorClasses) -> Fate:
    if not isinstance(statement, ast.With | ast.Try) or not any(holds(inner, line) for inner in statement.body):
        return Fate.ESCAPES
    if isinstance(statement, ast.Try):
        for handler in statement.handlers:
            if handler.type is None or _catches(handler.type, error):
                return _fate_in_handler(statement, handler)
        return Fate.ESCAPES
    for manager in (item.context_expr for item in statement.items):
        if "raises" in name_of(manager).lower():
            return Fate.EXPECTED
        if name_of(manager) == "attempt":  # as tenacity and stamina have it
            return Fate.RETRIED
        is_suppress = isinstance(manager, ast.Call) and name_of(manager) == "suppress"
        if is_suppress and any(_catches(classes, error) for classes in getattr(manager, "args", ())):
            return Fate.IGNORED
    return Fate.ESCAPES


def _fate_in_handler(statement: ast.Try, handler: ast.ExceptHandler) -> Fate:
    leaves_early = any(isinstance(node, ast.Continue | ast.Break | ast.Return) for node in ast.walk(handler))
    if _fails(handler.body[-1]) and not leaves_early:
        return Fate.ESCAPES
    if _fails([*statement.body, *statement.orelse][-1]) or _checks_exception(handler):
        return Fate.EXPECTED
    if ast.dump(handler.body[-1]) == ast.dump(statement.body[-1]):
        return Fate.RETRIED
    return Fate.IGNORED if all(map(_does_nothing, handler.body)) else Fate.HANDLED


def _catches(classes: ast.expr, error: ErrorClasses) -> bool:
    """Return whether an `except` names a class of an error. A variable may hold any class."""
    if isinstance(classes, ast.Tuple):
        return any(_catches(element, error) for element in classes.elts)
    name = name_of(classes)
    is_variable = not name[:1].isupper() or name.isupper()
    return is_variable or name in error


def _fails(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assert):
        return isinstance(statement.test, ast.Constant) and not statement.test.value
    return isinstance(statement, ast.Raise) or (isinstance(statement, ast.Expr) and name_of(statement.value) == "fail")


def _checks_exception(handler: ast.ExceptHandler) -> bool:
    for node in ast.walk(handler):
        is_check = isinstance(node, ast.Assert) or (isinstance(node, ast.Call) and name_of(node).startswith("assert"))
        if is_check and any(name_of(part) == handler.name for part in ast.walk(node)):
            return True
    return False


def _does_nothing(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Constant) or bool(_ONLY_SAYS.match(name_of(statement.value)))
    if isinstance(statement, ast.Return):
        return statement.value is None
    return isinstance(statement, ast.Pass | ast.Continue | ast.Break)


def _is_tried_until_it_works(statement: ast.stmt, around: Sequence[ast.stmt]) -> bool:
    """Return whether a statement is in a loop that ends at its first success, and not in one over different inputs."""
    loop = next((outer for outer in around if isinstance(outer, ast.For | ast.While | Function)), None)
    if isinstance(loop, ast.While):
        waits_for_flag = any(isinstance(node, ast.Not) for node in ast.walk(loop.test))
        return waits_for_flag or _ends_on_success(loop)
    if isinstance(loop, ast.For):
        variables = {node.id for node in ast.walk(loop.target) if isinstance(node, ast.Name)}
        is_over_inputs = name_of(loop.iter) not in ("range", "count") and any(
            name_of(node) in variables for node in _outside_handlers(statement)
        )
        return not is_over_inputs and _ends_on_success(loop)
    return False


def _ends_on_success(loop: ast.For | ast.While) -> bool:
    return any(isinstance(node, ast.Break | ast.Return) for inner in loop.body for node in _outside_handlers(inner))


def _outside_handlers(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.ExceptHandler | Function):
            yield from _outside_handlers(child)
