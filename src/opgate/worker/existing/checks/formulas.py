"""Traces a bound back through the source, to tell one that data decide from one that somebody wrote."""

from __future__ import annotations

import ast
import inspect
import re
import zlib
from collections.abc import Iterable, Sequence
from types import FrameType

from opgate.worker.existing.checks.source import Function, name_of, source_of

_DATA_FUNCTIONS = {"len", "abs", "sum", "time", "perf_counter"}
_DATA_ATTRIBUTES = re.compile(r"rand.*|default_rng|choice|a?max|a?min|abs|sum|mean|std|norm|item|numel|size|shape|time")
# A tolerance is often a multiple of the epsilon of fp32 or fp64.
_UNITS = (1.0, 2.0**-23, 2.0**-52)


def is_round(value: float) -> bool:
    """Return whether a number has so few digits that somebody probably wrote it."""
    return any(f"{float(f'{value / unit:.4g}'):.12g}" == f"{value / unit:.12g}" for unit in _UNITS)


class Formula:
    """The expressions that give a bound its value, through assignments and the arguments of callers."""

    def __init__(self, expressions: Iterable[ast.expr], frames: Sequence[FrameType], line: int) -> None:
        self.reads_data = False
        self._parts: set[str] = set()
        self._seen: set[tuple[ast.expr, int]] = set()
        for expression in expressions:
            self._follow(expression, frames, line)

    def digest(self) -> str:
        """Return a short text that changes when one of the expressions does."""
        return f"{zlib.crc32(' '.join(sorted(self._parts)).encode()):08x}"

    def _follow(self, expression: ast.expr, frames: Sequence[FrameType], line: int) -> None:
        if (expression, len(frames)) in self._seen:
            return
        self._seen.add((expression, len(frames)))
        self._parts.add(ast.unparse(expression))
        source = source_of(frames[0].f_code.co_filename)
        for node in ast.walk(expression):
            if isinstance(node, ast.Name):
                self.reads_data |= node.id in _DATA_FUNCTIONS or node.id.startswith("rand")
                self._follow_name(node.id, frames, line)
            elif isinstance(node, ast.Attribute):
                self.reads_data |= bool(_DATA_ATTRIBUTES.fullmatch(node.attr))
                owner = name_of(node.value)
                scope = frames[0].f_locals if owner in ("self", "cls") else frames[0].f_globals
                self._add_constant(node.attr, inspect.getattr_static(scope.get(owner), node.attr, None))
                if owner in ("self", "cls"):
                    for value in source.values_of(node.attr, None):
                        self._follow(value, frames, value.lineno)

    def _follow_name(self, name: str, frames: Sequence[FrameType], line: int) -> None:
        source = source_of(frames[0].f_code.co_filename)
        for function in [*source.functions_at(line), None]:
            values = source.values_of(name, function)
            for value in values:
                self._follow(value, frames, value.lineno)
            if function and name in _parameters(function):
                self._follow_argument(name, function, frames[1:])
                return
            if function and values:
                return
        self._add_constant(name, frames[0].f_globals.get(name))

    def _add_constant(self, name: str, value: object) -> None:
        """Take in the value of a name, since another file may set it."""
        if isinstance(value, float) and is_round(value):
            self._parts.add(f"{name}={value}")

    def _follow_argument(self, name: str, function: Function, callers: Sequence[FrameType]) -> None:
        if name in ("self", "cls"):
            return
        for default in [*function.args.defaults, *function.args.kw_defaults]:
            if default:
                self._parts.add(ast.unparse(default))
        if not callers:
            return
        positions = [parameter for parameter in _parameters(function) if parameter not in ("self", "cls")]
        position = positions.index(name)
        line = callers[0].f_lineno
        for call in source_of(callers[0].f_code.co_filename).calls_at(line):
            if name_of(call) == function.name:
                by_keyword = [keyword.value for keyword in call.keywords if keyword.arg in (name, None)]
                for argument in [*call.args[position : position + 1], *by_keyword]:
                    self._follow(argument, callers, line)


def _parameters(function: Function) -> list[str]:
    arguments = function.args
    return [argument.arg for argument in (*arguments.posonlyargs, *arguments.args, *arguments.kwonlyargs)]
