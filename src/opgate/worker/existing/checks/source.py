"""Looks up assignments and calls in the source of a running test."""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from collections import defaultdict

Function = ast.FunctionDef | ast.AsyncFunctionDef


class Source:
    """The statements of one file."""

    def __init__(self, tree: ast.Module) -> None:
        self.statements: list[ast.stmt] = []
        self._functions: list[Function] = []
        self._values: dict[tuple[Function | None, str], list[ast.expr]] = defaultdict(list)
        self._index(tree, None)

    def functions_at(self, line: int) -> list[Function]:
        """Return the functions that hold a line, innermost first."""
        return [function for function in reversed(self._functions) if holds(function, line)]

    def statements_at(self, line: int) -> list[ast.stmt]:
        """Return the statements that hold a line, innermost first."""
        return [statement for statement in reversed(self.statements) if holds(statement, line)]

    def nodes_at(self, line: int) -> list[ast.AST]:
        """Return the parts of the innermost statement that holds a line, the statement itself first."""
        for statement in reversed(self.statements):
            if holds(statement, line):
                return list(ast.walk(statement))
        return []

    def calls_at(self, line: int) -> list[ast.Call]:
        """Return the calls that span a line."""
        return [node for node in self.nodes_at(line) if isinstance(node, ast.Call) and holds(node, line)]

    def values_of(self, name: str, function: Function | None) -> list[ast.expr]:
        """Return all that a function assigns to a name.

        Without a function, return what the module, a class or an attribute of that name is given, and what a function
        of that name returns.
        """
        return self._values.get((function, name), [])

    def _index(self, parent: ast.AST, function: Function | None) -> None:
        for node in ast.iter_child_nodes(parent):
            if isinstance(node, ast.expr):
                continue
            if isinstance(node, ast.stmt):
                self.statements.append(node)
            if isinstance(node, ast.Assign):
                for target in node.targets:
                    self._assign(target, node.value, function)
            elif isinstance(node, ast.AnnAssign | ast.AugAssign) and node.value:
                self._assign(node.target, node.value, function)
            elif isinstance(node, ast.For):
                self._assign(node.target, node.iter, function)
            elif isinstance(node, ast.Return) and node.value and function:
                self._values[None, function.name].append(node.value)
            if isinstance(node, Function):
                self._functions.append(node)
                self._index(node, node)
            else:
                self._index(node, function)

    def _assign(self, target: ast.expr, value: ast.expr, function: Function | None) -> None:
        if isinstance(target, ast.Name):
            self._values[function, target.id].append(value)
        elif isinstance(target, ast.Attribute):
            self._values[None, target.attr].append(value)
        elif isinstance(target, ast.Tuple):
            values = [value] * len(target.elts)
            if isinstance(value, ast.Tuple) and len(value.elts) == len(target.elts):
                values = value.elts
            for element, element_value in zip(target.elts, values, strict=True):
                self._assign(element, element_value, function)


@functools.cache
def source_of(path: str) -> Source:
    """Return the statements of a file."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python gave them when it compiled the file
        try:
            return Source(ast.parse("".join(linecache.getlines(path))))
        except (SyntaxError, ValueError, RecursionError):  # the file has changed, or is a template
            return Source(ast.parse(""))


def own_nodes(statement: ast.stmt) -> list[ast.expr]:
    """Return the expressions of a statement, without those of the statements in its body."""
    parts = [part for part in ast.iter_child_nodes(statement) if isinstance(part, ast.expr | ast.withitem)]
    return [node for part in parts for node in ast.walk(part) if isinstance(node, ast.expr)]


def name_of(node: ast.AST) -> str:
    """Return the last part of a dotted name, or of the name that is called. Other expressions have none."""
    if isinstance(node, ast.Call):
        return name_of(node.func)
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def holds(node: ast.stmt | ast.expr, line: int) -> bool:
    """Return whether a node spans a line."""
    return node.lineno <= line <= (node.end_lineno or node.lineno)
