"""What the source of a comparison's operands says about the check."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from opgate.worker.existing.checks.source import name_of

_NOT_VALUES = {"shape", "dtype", "ndim", "device", "place", "len", "type", "str", "dim", "name", "size", "approx"}
_MAGNITUDES = {"abs", "fabs", "absolute"}
_COUNTS = {"sum", "count_nonzero"}


def is_about_values(operand: ast.expr) -> bool:
    """Return whether an operand may be a computed number, and not a shape, a name or a `pytest.approx`."""
    while isinstance(operand, ast.Subscript):
        operand = operand.value
    if isinstance(operand, ast.Call) and name_of(operand) in ("list", "tuple") and operand.args:
        return is_about_values(operand.args[0])
    if isinstance(operand, ast.Constant):
        return type(operand.value) in (int, float, complex)
    return name_of(operand) not in _NOT_VALUES and not isinstance(operand, ast.JoinedStr)


def input_of(call: ast.Call) -> list[ast.expr]:
    """Return the `x` of `np.all(x)` or of `x.all()`, if there is one."""
    if not call.args and isinstance(call.func, ast.Attribute):
        return [call.func.value]
    return call.args[:1]


def counted(operand: ast.expr) -> list[ast.expr]:
    """Return the comparison in a count such as `(error > bound).sum()`, if there is one."""
    if not isinstance(operand, ast.Call):
        return []
    if name_of(operand) in ("item", "int"):
        return [found for part in input_of(operand) for found in counted(part)]
    if name_of(operand) not in _COUNTS:
        return []
    return [part for part in input_of(operand) if isinstance(part, ast.Compare)]


def rounding_error(operands: Iterable[ast.expr]) -> float:
    """Return the error that an equality allows because an operand is rounded, as in `round(x, 2)`."""
    for operand in operands:
        if isinstance(operand, ast.Call) and name_of(operand) in ("round", "around"):
            for digits in [*operand.args, *(keyword.value for keyword in operand.keywords)]:
                if isinstance(digits, ast.Constant) and isinstance(digits.value, int):
                    return float(f"5e{-digits.value - 1}")
    return 0.0


def linear_terms(bound: ast.expr) -> tuple[ast.expr, ast.expr] | None:
    """Return the two tolerances of a bound such as `atol + rtol * abs(x)`."""
    absolute: ast.expr = ast.Constant(0)
    if isinstance(bound, ast.BinOp) and isinstance(bound.op, ast.Add):
        absolute, bound = _simple_first(bound)
    if not isinstance(bound, ast.BinOp) or not isinstance(bound.op, ast.Mult):
        return None
    relative, magnitude = _simple_first(bound)
    if _is_simple(absolute) and _is_simple(relative) and name_of(magnitude) in _MAGNITUDES:
        return absolute, relative
    return None


def _is_simple(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant | ast.Name)


def _simple_first(node: ast.BinOp) -> tuple[ast.expr, ast.expr]:
    if _is_simple(node.left):
        return node.left, node.right
    return node.right, node.left
