"""Finds the comparisons that a test writes out itself, and makes them report to the recorder.

`assert error < bound` becomes `assert error < __opgate_checks__["within", "bound", bound]`. The subscript returns
the bound, which is still evaluated once. It is not a call, because pytest would show a call in a failure's message.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from opgate.model.checks import CheckKind
from opgate.worker.existing.checks.source import Function, Source, name_of

HOOK = "__opgate_checks__"
EXACT = "exact"

_LESS = {"assertLess", "assertLessEqual", "assert_array_less"}
_GREATER = {"assertGreater", "assertGreaterEqual"}
_HOLDS = {"assertTrue": True, "assert_": True, "assertFalse": False}
_TRANSPARENT = {"all", "any", "bool", "item", "numpy"}
_NOT_VALUES = {"shape", "dtype", "ndim", "device", "place", "len", "type", "str", "dim", "name", "size", "approx"}
_BOUND_NAME = re.compile(r"tol|eps|thresh|bound|limit|max_relative", re.IGNORECASE)
_COMPILED = re.compile(r"jit|compile|to_static")


def is_about_values(operand: ast.expr) -> bool:
    """Return whether an operand may be a computed number, and not a shape, a name or a `pytest.approx`."""
    while isinstance(operand, ast.Subscript):
        operand = operand.value
    if isinstance(operand, ast.Call) and name_of(operand) in ("list", "tuple") and operand.args:
        return is_about_values(operand.args[0])
    if isinstance(operand, ast.Constant):
        return type(operand.value) in (int, float, complex)
    return name_of(operand) not in _NOT_VALUES and not isinstance(operand, ast.JoinedStr)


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
                if isinstance(compare.ops[0], ast.Eq if is_true else ast.NotEq):
                    if self._is_exact(compare):
                        report = ast.Expr(self._hook(EXACT, ast.copy_location(ast.Constant(0), compare)))
                        reports.append(ast.copy_location(report, compare))
                elif compare not in self._reported:
                    self._reported.add(compare)
                    self._report_comparison(compare, is_true)
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            self._report_call(statement.value)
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

    def _comparisons(self, node: ast.expr, holds: bool, seen: set[str]) -> Iterator[tuple[ast.Compare, bool]]:
        """Yield the comparisons that a condition demands. Neither side of an `or` is demanded."""
        parts: list[ast.expr] = []
        if isinstance(node, ast.Compare):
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
            parts = node.args[:1]
            if not parts and isinstance(node.func, ast.Attribute):
                parts = [node.func.value]
        for part in parts:
            yield from self._comparisons(part, holds, seen)

    def _is_exact(self, compare: ast.Compare) -> bool:
        operands = [compare.left, compare.comparators[0]]
        return all(is_about_values(value) for operand in operands for value in self._values(operand))

    def _report_comparison(self, compare: ast.Compare, holds: bool) -> None:
        operands = [compare.left, *compare.comparators]
        for position, operator in enumerate(compare.ops):
            if isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
                self._report_bound(operands, position, isinstance(operator, ast.Lt | ast.LtE) == holds)
        compare.left, *compare.comparators = operands

    def _report_call(self, call: ast.Call) -> None:
        is_plain = len(call.args) >= 2 and not any(isinstance(argument, ast.Starred) for argument in call.args)
        if is_plain and name_of(call) in _LESS | _GREATER:
            self._report_bound(call.args, 0, name_of(call) in _LESS)

    def _report_bound(self, operands: list[ast.expr], left: int, is_less: bool) -> None:
        """Hook whichever of two neighbouring operands is the bound."""
        if not all(is_about_values(operand) for operand in operands[left : left + 2]):
            return
        is_left = self._likeness_to_bound(operands[left]) > self._likeness_to_bound(operands[left + 1])
        kind = CheckKind.ABOVE if is_left == is_less else CheckKind.WITHIN
        position = left if is_left else left + 1
        operands[position] = self._hook(kind.value, operands[position])

    def _likeness_to_bound(self, operand: ast.expr) -> int:
        nodes = [node for value in self._values(operand) for node in ast.walk(value)]
        if not any(isinstance(node, ast.Name) for node in ast.walk(operand)):
            return 3
        if any(_BOUND_NAME.search(name_of(node)) for node in ast.walk(operand)):
            return 2
        return 0 if any(isinstance(node, ast.Call) for node in nodes) else 1

    def _values(self, operand: ast.expr) -> list[ast.expr]:
        """Return an operand and, if it is a local variable, what is assigned to it."""
        if isinstance(operand, ast.Name):
            return [operand, *self._source.values_of(operand.id, self._function)]
        return [operand]

    def _hook(self, kind: str, bound: ast.expr) -> ast.expr:
        self.changed = True
        key = ast.Tuple([ast.Constant(kind), ast.Constant(ast.unparse(bound)), bound], ast.Load())
        subscript = ast.Subscript(ast.Name(HOOK, ast.Load()), key, ast.Load())
        return ast.fix_missing_locations(ast.copy_location(subscript, bound))
