"""Finds the comparisons that a test writes out itself, and makes them report to the recorder.

`assert error < bound` becomes `assert error < __opgate_checks__["absolute", "bound", bound]`. The subscript returns
the bound, which is still evaluated once. It is not a call, because pytest would show a call in a failure's message.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from opgate.worker.existing.checks.operands import (
    counted,
    input_of,
    is_about_values,
    linear_terms,
    rounding_error,
)
from opgate.worker.existing.checks.source import Function, Source, name_of

HOOK = "__opgate_checks__"
# What a bound is. A linear one, `atol + rtol * abs(x)`, is reported with both tolerances.
ABSOLUTE = "absolute"
RELATIVE = "relative"
LINEAR = "linear"
LOWER = "lower"

_LESS = {"assertLess", "assertLessEqual", "assert_array_less", "less", "less_equal", "less_than", "lt", "le"}
_GREATER = {"assertGreater", "assertGreaterEqual", "greater", "greater_equal", "greater_than", "gt", "ge"}
_HOLDS = {"assertTrue": True, "assert_": True, "assertFalse": False}
_TRANSPARENT = {"all", "any", "bool", "item", "numpy"}
_BOUND_NAME = re.compile(r"tol|eps|thresh|bound|limit|max_relative", re.IGNORECASE)
_COMPILED = re.compile(r"jit|compile|to_static")


def instrument(tree: ast.Module) -> bool:
    """Make the hand-made checks of a module report themselves, and return whether it has any."""
    instrumenter = _Instrumenter(Source(tree))
    instrumenter.visit(tree)
    return instrumenter.changed


class _Instrumenter:
    def __init__(self, source: Source) -> None:
        self.changed = False
        self._source = source
        self._function: Function | None = None
        self._reported: set[ast.expr] = set()

    def visit(self, node: ast.AST) -> None:
        """Instrument the statements below a node."""
        outer = self._function
        if isinstance(node, Function):
            if any(_COMPILED.search(name_of(decorator)) for decorator in node.decorator_list):
                return  # a compiler may not know what to make of the hook
            self._function = node
        for field in ("body", "orelse", "finalbody", "handlers", "cases"):
            statements = []
            for child in getattr(node, field, ()):
                self.visit(child)
                statements.append(child)
                if self._function:
                    statements += self._instrument(child)
            if statements:
                setattr(node, field, statements)
        self._function = outer

    def _instrument(self, statement: ast.AST) -> list[ast.stmt]:
        """Make a statement's bounds report themselves, and return the statements that report its exact checks."""
        reports: list[ast.stmt] = []
        for condition, holds in self._conditions(statement):
            for compare, is_true in self._comparisons(condition, holds, set()):
                if isinstance(compare, ast.Call):
                    self._report_call(compare, is_true)
                elif isinstance(compare.ops[0], ast.Eq if is_true else ast.NotEq):
                    reports += self._report_equality(compare)
                elif compare not in self._reported:
                    self._reported.add(compare)
                    self._report_comparison(compare, is_true)
        call = statement.value if isinstance(statement, ast.Expr) else None
        if isinstance(call, ast.Call) and name_of(call).startswith("assert"):
            self._report_call(call, True)
        return reports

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
        elif isinstance(node, ast.Compare) or (isinstance(node, ast.Call) and name_of(node) in _LESS | _GREATER):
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
        elif isinstance(node, ast.Call) and name_of(node) not in seen:
            seen.add(name_of(node))
            parts = self._source.values_of(name_of(node), None)  # what a function of this module returns
        for part in parts:
            yield from self._comparisons(part, holds, seen)

    def _report_equality(self, compare: ast.Compare) -> list[ast.stmt]:
        """Return the statement that reports an equality, unless the equality is not about computed values."""
        values = [*self._values(compare.left), *self._values(compare.comparators[0])]
        if not all(is_about_values(value) and not counted(value) for value in values):
            return []
        bound = ast.copy_location(ast.Constant(rounding_error(values)), compare)
        return [ast.copy_location(ast.Expr(self._hook(ABSOLUTE, bound)), compare)]

    def _report_comparison(self, compare: ast.Compare, holds: bool) -> None:
        operands = [compare.left, *compare.comparators]
        for position, operator in enumerate(compare.ops):
            if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                self._report_bound(operands, position, isinstance(operator, ast.Lt | ast.LtE) == holds)
        compare.left, *compare.comparators = operands

    def _report_call(self, call: ast.Call, holds: bool) -> None:
        is_plain = not any(isinstance(argument, ast.Starred) for argument in call.args)
        if not is_plain or name_of(call) not in _LESS | _GREATER or call in self._reported:
            return
        self._reported.add(call)
        is_less = (name_of(call) in _LESS) == holds
        if len(call.args) >= 2:
            self._report_bound(call.args, 0, is_less)
        elif call.args and isinstance(call.func, ast.Attribute):  # `error.lt(bound)`
            operands = [call.func.value, call.args[0]]
            self._report_bound(operands, 0, is_less)
            call.func.value, call.args[0] = operands

    def _report_bound(self, operands: list[ast.expr], left: int, is_less: bool) -> None:
        """Hook whichever of two neighbouring operands is the bound."""
        if not all(is_about_values(operand) for operand in operands[left : left + 2]):
            return
        is_left = self._likeness_to_bound(operands[left]) > self._likeness_to_bound(operands[left + 1])
        position = left if is_left else left + 1
        bound = operands[position]
        error = operands[left + 1 if is_left else left]
        terms = linear_terms(bound)
        if is_left == is_less:
            operands[position] = self._hook(LOWER, bound)
        elif terms:
            operands[position] = self._hook(LINEAR, bound, *terms)
        elif self._is_relative(error, set()):
            operands[position] = self._hook(RELATIVE, bound)
        else:
            operands[position] = self._hook(ABSOLUTE, bound)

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

    def _hook(self, meaning: str, bound: ast.expr, *terms: ast.expr) -> ast.expr:
        self.changed = True
        text = ", ".join(ast.unparse(part) for part in terms or [bound])
        key = ast.Tuple([ast.Constant(meaning), ast.Constant(text), bound, *terms], ast.Load())
        subscript = ast.Subscript(ast.Name(HOOK, ast.Load()), key, ast.Load())
        return ast.fix_missing_locations(ast.copy_location(subscript, bound))
