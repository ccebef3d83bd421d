"""Finds in a file's source the comparisons that a test writes out itself, such as `assert error < bound`."""

from __future__ import annotations

import ast
import functools
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from opgate.worker.existing.checks.operands import (
    counted,
    input_of,
    is_about_values,
    linear_terms,
    rounding_error,
)
from opgate.worker.existing.checks.source import Function, Source, name_of, own_nodes, source_of

# What a bound is. A linear one, `atol + rtol * abs(x)`, has both tolerances.
ABSOLUTE = "absolute"
RELATIVE = "relative"
LINEAR = "linear"
LOWER = "lower"

_LESS = {"assertLess", "assertLessEqual", "assert_array_less", "less", "less_equal", "less_than", "lt", "le"}
_GREATER = {"assertGreater", "assertGreaterEqual", "greater", "greater_equal", "greater_than", "gt", "ge"}
_HOLDS = {"assertTrue": True, "assert_": True, "assertFalse": False}
_TRANSPARENT = {"all", "any", "bool", "item", "numpy"}
_BOUND_NAME = re.compile(r"tol|eps|thresh|bound|limit|max_relative", re.IGNORECASE)
# The comprehensions that have a frame of their own.
_SCOPES: dict[type, str] = {ast.GeneratorExp: "<genexpr>"}
if sys.version_info < (3, 12):
    _SCOPES[ast.ListComp] = "<listcomp>"


@dataclass(frozen=True, eq=False)
class Bound:
    """A hand-made check."""

    meaning: str
    value: ast.expr
    """For a linear bound, a tuple of its two tolerances."""
    scope: str
    """The name of the code that makes the comparison."""

    def expressions(self, _frame: object) -> list[ast.expr]:
        """Return the expressions that give the bound its value."""
        return [self.value]


@functools.cache
def find_checks(path: str) -> Finder:
    """Return the hand-made checks of a file."""
    return Finder(source_of(path))


class Finder:
    """The hand-made checks of one file."""

    def __init__(self, source: Source) -> None:
        self.bounds: dict[ast.stmt, list[Bound]] = defaultdict(list)
        """By the statement that makes the comparison, which need not be the one that asserts it."""
        self.demanded: dict[ast.expr, bool] = {}
        """The comparisons and calls whose answer some statement demands, with that answer."""
        self._source = source
        self._function: Function | None = None
        for statement in source.statements:
            if isinstance(statement, ast.Assert | ast.If | ast.Expr):
                self._function = next(iter(source.functions_at(statement.lineno)), None)
                if self._function:
                    self._search(statement, self._function.name)

    def _search(self, statement: ast.stmt, function: str) -> None:
        for condition, holds in self._conditions(statement):
            for compare, is_true in self._comparisons(condition, holds, set()):
                if isinstance(compare, ast.Compare) and isinstance(compare.ops[0], ast.Eq if is_true else ast.NotEq):
                    self.bounds[statement] += self._equality(compare, function)
                else:
                    self._demand(compare, is_true)
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(call, ast.Call) and name_of(call).startswith("assert"):
            self._demand(call, True)

    def _conditions(self, statement: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
        """Yield the condition that a statement demands, and whether it must be true or false."""
        if isinstance(statement, ast.Assert):
            yield statement.test, True
        elif isinstance(statement, ast.If):
            last = statement.body[-1]
            if isinstance(last, ast.Raise) or (isinstance(last, ast.Expr) and name_of(last.value) == "fail"):
                yield statement.test, False
        elif isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            call = statement.value
            if name_of(call) in _HOLDS and call.args:
                yield call.args[0], _HOLDS[name_of(call)]

    def _comparisons(
        self, node: ast.expr, holds: bool, seen: set[str]
    ) -> Iterator[tuple[ast.Compare | ast.Call, bool]]:
        """Yield the comparisons that a condition demands. Neither side of an `or` is demanded."""
        parts: list[ast.expr] = []
        if isinstance(node, ast.Compare) and counted(node.left) and ast.unparse(node).endswith(" == 0"):
            yield from self._comparisons(counted(node.left)[0], not holds, seen)
        elif isinstance(node, ast.Compare):
            yield node, holds
        elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            yield from self._comparisons(node.operand, not holds, seen)
        elif isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And) == holds:
            parts = node.values
        elif isinstance(node, ast.GeneratorExp | ast.ListComp):
            parts = [node.elt]
        elif isinstance(node, ast.Name) and node.id not in seen:
            seen.add(node.id)
            parts = self._source.values_of(node.id, self._function)
        elif isinstance(node, ast.Call) and name_of(node) in _TRANSPARENT - {"any" if holds else "all"}:
            parts = input_of(node)
        elif isinstance(node, ast.Call):
            yield node, holds
            if name_of(node) not in seen:
                seen.add(name_of(node))
                parts = self._source.values_of(name_of(node), None)  # what a function of this module returns
        for part in parts:
            yield from self._comparisons(part, holds, seen)

    def _equality(self, compare: ast.Compare, function: str) -> list[Bound]:
        """Return the bound of an equality, unless the equality is not about computed values."""
        values = [*self._values(compare.left), *self._values(compare.comparators[0])]
        if not all(is_about_values(value) and not counted(value) for value in values):
            return []
        return [Bound(ABSOLUTE, ast.copy_location(ast.Constant(rounding_error(values)), compare), function)]

    def _demand(self, node: ast.Compare | ast.Call, holds: bool) -> None:
        if node in self.demanded:
            return
        self.demanded[node] = holds
        if isinstance(node, ast.Compare):
            operands = [node.left, *node.comparators]
            for operator, left, right in zip(node.ops, operands, operands[1:], strict=False):
                if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                    self._add_bound(left, right, isinstance(operator, ast.Lt | ast.LtE) == holds)
        elif name_of(node) in _LESS | _GREATER and not any(isinstance(part, ast.Starred) for part in node.args):
            is_less = (name_of(node) in _LESS) == holds
            if len(node.args) >= 2:
                self._add_bound(node.args[0], node.args[1], is_less)
            elif node.args and isinstance(node.func, ast.Attribute):  # `error.lt(bound)`
                self._add_bound(node.func.value, node.args[0], is_less)

    def _add_bound(self, left: ast.expr, right: ast.expr, is_less: bool) -> None:
        """Keep whichever of two operands is the bound."""
        if not is_about_values(left) or not is_about_values(right):
            return
        is_left = self._likeness_to_bound(left) > self._likeness_to_bound(right)
        bound, error = (left, right) if is_left else (right, left)
        statement, scope = self._locate(bound)
        terms = linear_terms(bound)
        if is_left == is_less:
            found = Bound(LOWER, bound, scope)
        elif terms:
            found = Bound(LINEAR, ast.copy_location(ast.Tuple(list(terms), ast.Load()), bound), scope)
        else:
            found = Bound(RELATIVE if self._is_relative(error, set()) else ABSOLUTE, bound, scope)
        self.bounds[statement].append(found)

    def _locate(self, bound: ast.expr) -> tuple[ast.stmt, str]:
        """Return the statement that holds a bound, and the name of the code that computes the bound."""
        statement = next(outer for outer in self._source.statements_at(bound.lineno) if bound in own_nodes(outer))
        functions = self._source.functions_at(bound.lineno)
        scope = functions[0].name if functions else "<module>"
        for node in own_nodes(statement):
            if type(node) in _SCOPES and bound in ast.walk(node):
                scope = _SCOPES[type(node)]
        return statement, scope

    def _is_relative(self, error: ast.expr, seen: set[str]) -> bool:
        """Return whether an error is a quotient, such as `np.max(abs(a - b) / abs(b))`."""
        parts: list[ast.expr] = []
        if isinstance(error, ast.BinOp) and isinstance(error.op, ast.Div):
            return not isinstance(error.right, ast.Constant) and is_about_values(error.right)
        if isinstance(error, ast.Call):
            parts = input_of(error)
        elif isinstance(error, ast.Name) and error.id not in seen:
            seen.add(error.id)
            parts = self._source.values_of(error.id, self._function)
        return any(self._is_relative(part, seen) for part in parts)

    def _likeness_to_bound(self, operand: ast.expr) -> int:
        """Rank an operand: a literal, then a name such as `atol`, then a plain variable, then a computed value."""
        nodes = [node for value in self._values(operand) for node in ast.walk(value)]
        if not any(isinstance(node, ast.Name) for node in ast.walk(operand)):
            return 3
        if linear_terms(operand) or any(_BOUND_NAME.search(name_of(node)) for node in ast.walk(operand)):
            return 2
        return 0 if any(isinstance(node, ast.Call) for node in nodes) else 1

    def _values(self, operand: ast.expr) -> list[ast.expr]:
        """Return an operand and, if it is a local variable, what is assigned to it."""
        if isinstance(operand, ast.Name):
            return [operand, *self._source.values_of(operand.id, self._function)]
        return [operand]
