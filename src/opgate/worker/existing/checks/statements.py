"""Follows the statements that make a check with no frame of its own: a hand-made one, or a call of a helper in C."""

from __future__ import annotations

import ast
import contextlib
import functools
import linecache
import math
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Any

from opgate.model.checks import UNREAD, Check, CheckKind
from opgate.worker.existing.checks import handmade, op_tests
from opgate.worker.existing.checks.handmade import Bound, find_checks
from opgate.worker.existing.checks.helpers import Helper, Helpers
from opgate.worker.existing.checks.source import Function, name_of, own_nodes, source_of
from opgate.worker.existing.checks.values import UnreadError, Values, as_number, is_local

_MAY_CHECK = re.compile(r"assert|Assert|fail\(|allclose|isclose|equal\b")


@dataclass
class Statement:
    """What may be a check in one statement, or in several that share a line."""

    bounds: list[Bound] = field(default_factory=list)
    calls: list[ast.Call] = field(default_factory=list)
    """Those that may be of a helper in C."""
    named: dict[str, list[ast.expr]] = field(default_factory=dict)
    """The calls and attributes by name, in the order in which they give their values."""
    needs_returns: bool = False
    """A bound may come from a function or a property, whose result only a profile function sees."""


@dataclass(frozen=True)
class Plan:
    """How to follow the frames of one code object."""

    statements: dict[int, Statement]
    """By each of their lines."""
    last_loop: int = 0
    """The line of a loop from which on no line need be followed, since the frame's end shows the checks after it."""


def plan_statements(frame: FrameType, helpers: Helpers) -> Plan:
    """Find the statements that may be checks in the code of a frame that begins."""
    code = frame.f_code
    if not _may_check(code.co_filename):
        return Plan({})
    lines = {line for _, _, line in code.co_lines() if line}
    statements: dict[int, Statement] = {}
    for node in source_of(code.co_filename).statements:
        if lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1)):
            continue
        parts = own_nodes(node)
        bounds = [bound for bound in find_checks(code.co_filename).bounds.get(node, ()) if bound.scope == code.co_name]
        calls = [part for part in parts if isinstance(part, ast.Call) and _may_be_native(part, frame, helpers)]
        if bounds or calls:
            statement = statements.get(node.lineno, Statement())
            statement.bounds += bounds
            statement.calls += calls
            called = {part.func for part in parts if isinstance(part, ast.Call)}
            for part in sorted(parts, key=lambda part: (part.end_lineno, part.end_col_offset)):
                if isinstance(part, ast.Call | ast.Attribute) and part not in called:
                    statement.named.setdefault(name_of(part), []).append(part)
            for bound in bounds:
                statement.needs_returns |= any(
                    isinstance(part, ast.Call | ast.Attribute) for part in ast.walk(bound.value)
                )
            last = max(part.end_lineno or 0 for part in parts) if hasattr(node, "body") else node.end_lineno or 0
            statements |= dict.fromkeys(range(node.lineno, last + 1), statement)
    functions = source_of(code.co_filename).functions_at(max(lines, default=0))
    function = next((function for function in functions if function.name == code.co_name), None)
    return Plan(statements, _last_loop(function, statements) if function and statements else 0)


@functools.cache
def _may_check(path: str) -> bool:
    return "test" in Path(path).name or any(map(_MAY_CHECK.search, linecache.getlines(path)))


def _may_be_native(call: ast.Call, frame: FrameType, helpers: Helpers) -> bool:
    if not any(isinstance(node, ast.Call) or is_local(name_of(node), frame) for node in ast.walk(call.func)):
        with contextlib.suppress(UnreadError):
            return helpers.find_native(Values(frame, {}, helpers.hide).read(call.func)) is not None
    path = frame.f_code.co_filename
    if isinstance(call.func, ast.Name) and call in find_checks(path).demanded:
        return True
    source = source_of(path)
    aliased = [
        value for scope in [*source.functions_at(call.lineno), None] for value in source.values_of(name_of(call), scope)
    ]
    return any(
        name_of(node) in helpers.native_names
        for node in [call, *(part for value in aliased for part in ast.walk(value))]
    )


def _last_loop(function: Function, statements: dict[int, Statement]) -> int:
    """Return the first loop after which each check is always reached, and has a bound that keeps its value."""
    loop = 0
    assigned: set[str] = set()
    for node in reversed(function.body):
        for line in statements.keys() & range(node.lineno, (node.end_lineno or 0) + 1):
            statement = statements[line]
            names = {name_of(part) for bound in statement.bounds for part in ast.walk(bound.value)}
            if hasattr(node, "body") or statement.calls or statement.needs_returns or names & assigned:
                return loop
        assigned |= {
            part.id for part in ast.walk(node) if isinstance(part, ast.Name) and not isinstance(part.ctx, ast.Load)
        }
        if isinstance(node, ast.For | ast.While):
            loop = node.lineno
    return loop


def is_own_profile() -> bool:
    """Return whether this thread's profile function is that of a statement."""
    return isinstance(getattr(sys.getprofile(), "__self__", None), StatementTracer)


class StatementTracer:
    """Follows one frame. Bounds are read as their statement ends, and helpers in C are seen by a profile function."""

    def __init__(self, helpers: Helpers, on_other_event: Any) -> None:
        self._helpers = helpers
        self._on_other_event = on_other_event
        self._plan = Plan({})
        self._running: Statement | None = None
        self._line = 0
        self._frame_id = 0
        self._has_read_locals = False
        self._recorded: set[Bound] = set()
        """The literal bounds that need not be read again."""
        self._returned: dict[ast.expr, Any] = {}
        self._outer_profile: list[Any] = []
        self._hidden: Any = None
        self._unseen: list[tuple[Helper, ast.Call]] = []
        """The running statement's calls of helpers that give no event, as a `partial` does not."""

    def follow(self, frame: FrameType, plan: Plan) -> Any:
        """Return the trace function that follows a frame line by line."""
        self._plan = plan
        frame.f_trace_lines = True
        if frame.f_lineno in plan.statements and frame.f_code.co_name == "<genexpr>":  # it resumes inside its line
            self._enter(frame, plan.statements[frame.f_lineno])
        return self._on_event

    def follow_whole(self, frame: FrameType) -> Any:
        """Return the trace function that takes a whole frame of installed code for one statement."""
        if self._helpers.is_comparing():
            return None
        frame.f_trace_lines = False
        self._running = Statement()
        self._start_profile(frame)
        return self._on_event

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "line":
            line = frame.f_lineno
            statement = self._plan.statements.get(line)
            if statement is not self._running or (statement and line == self._line):
                self._leave(frame)
                if statement:
                    self._enter(frame, statement)
            self._line = line
            if self._has_read_locals:
                frame.f_locals  # noqa: B018  # renews the copy that Python keeps, which holds deleted tensors alive
            elif line == self._plan.last_loop:
                frame.f_trace_lines = False
            return
        self._on_other_event(frame, event, argument)
        if event == "return":
            self._leave(frame)
            if 0 < self._plan.last_loop <= frame.f_lineno:
                for line, statement in self._plan.statements.items():
                    if self._plan.last_loop < line <= frame.f_lineno:
                        self._record_bounds(frame, statement)

    def _enter(self, frame: FrameType, statement: Statement) -> None:
        self._running = statement
        is_native = False
        for call in statement.calls:
            function = self._read(frame, call.func, None)
            helper = self._helpers.find_native(function)
            is_native |= helper is not None or function is None
            if helper and (type(function) is functools.partial or not _can_profile()):
                self._unseen.append((helper, call))
        if is_native or (statement.needs_returns and self._helpers.recorder.is_on):
            self._start_profile(frame)
        self._hide_unseen()

    def _start_profile(self, frame: FrameType) -> None:
        if _can_profile():
            self._frame_id = id(frame)
            self._outer_profile.append(sys.getprofile())
            sys.setprofile(self._on_profile)

    def _leave(self, frame: FrameType) -> None:
        if self._running is None:
            return
        if self._outer_profile:
            sys.setprofile(self._outer_profile.pop())
        while self._unseen:
            self._record_call(frame, *self._unseen.pop())
        self._show()
        self._record_bounds(frame, self._running)
        self._running = None
        self._returned.clear()

    def _on_profile(self, frame: FrameType, event: str, argument: Any) -> None:
        if event in ("call", "return"):
            if id(frame.f_back) != self._frame_id:
                return
            nodes = self._running.named.get(frame.f_code.co_name) if self._running else None
            if nodes and event == "return":
                self._returned[next((node for node in nodes if node not in self._returned), nodes[-1])] = argument
        elif id(frame) != self._frame_id:
            return
        helper = self._helpers.find_native(argument) if event in ("c_call", "c_return") else None
        if helper and event == "c_return":
            for call in self._calls_of(helper, frame):
                self._record_call(frame, helper, call)
        self._show()
        if helper and event == "c_call":
            self._hide(helper)
        elif not event.endswith("call"):
            self._hide_unseen()

    def _hide_unseen(self) -> None:
        """Hide all that the statement runs outside its visible calls, since a helper may be running."""
        for helper, _ in self._unseen:
            self._hide(helper)

    def _hide(self, helper: Helper) -> None:
        if helper.form.passed and not self._hidden:
            self._hidden = self._helpers.hide(helper.name)
            self._hidden.__enter__()

    def _show(self) -> None:
        if self._hidden:
            self._hidden.__exit__(None, None, None)
            self._hidden = None

    def _calls_of(self, helper: Helper, frame: FrameType) -> Iterator[ast.Call]:
        """Yield the call that a frame is making."""
        calls = _calls_at(frame.f_code.co_filename, frame.f_code, frame.f_lineno, frame.f_lasti)
        for call in calls:
            if (
                len(calls) == 1
                or name_of(call) == helper.name
                or self._helpers.find_native(self._read(frame, call.func, None))
            ):
                yield call

    def _record_call(self, frame: FrameType, helper: Helper, call: ast.Call) -> None:
        if not self._helpers.recorder.is_on or self._helpers.is_comparing():
            return
        with contextlib.suppress(Exception):  # whatever the arguments are, the test must go on
            function = self._read(frame, call.func, None)
            is_function = isinstance(function, BuiltinFunctionType | functools.partial)
            is_method = (
                isinstance(call.func, ast.Attribute) and not is_function and name_of(call.func.value) != "Tensor"
            )
            args: list[Any] = [None] * is_method + [*call.args]
            if any(isinstance(argument, ast.Starred) for argument in args):
                args = []
            nodes = helper.form.bind(args, {keyword.arg or "**": keyword.value for keyword in call.keywords})
            given = {**helper.form.options, **getattr(function, "keywords", {})}
            is_unread = False
            for name, node in nodes.items():
                if isinstance(node, ast.expr) and (name in helper.form.options or name == "**"):
                    value = self._read(frame, node, UnreadError)
                    if value is UnreadError:
                        is_unread = True
                        value = dict.fromkeys(helper.form.options, 0) if name == "**" else 0
                    given |= value if name == "**" else {name: value}
            self._helpers.note_passed(helper, given)
            is_denied = find_checks(frame.f_code.co_filename).demanded.get(call) is False
            if self._helpers.recorder.is_recording() and not is_denied:
                self._helpers.record(helper, given, frame, call.lineno, call, is_unread)

    def _record_bounds(self, frame: FrameType, statement: Statement) -> None:
        for bound in statement.bounds:
            if bound in self._recorded or not self._helpers.recorder.is_recording():
                continue
            if isinstance(bound.value, ast.Constant) and not op_tests.compared_variable(frame):
                self._recorded.add(bound)
            with contextlib.suppress(Exception):  # whatever the bound is, the test must go on
                value = self._read(frame, bound.value, UnreadError)
                if value is UnreadError and isinstance(bound.value, ast.Name):
                    continue  # a comprehension that had no elements
                check = _check_of(bound.meaning, value)
                self._helpers.recorder.add(check, frame, bound.value.lineno, bound, bound.expressions)

    def _read(self, frame: FrameType, node: ast.expr, default: Any) -> Any:
        """Return the value of an expression, or a default if it cannot be read."""
        values = Values(frame, self._returned, self._helpers.hide)
        try:
            return values.read(node)
        except UnreadError:
            return default
        finally:
            self._has_read_locals |= values.has_read_locals


@functools.lru_cache(maxsize=4096)
def _calls_at(path: str, code: CodeType, line: int, offset: int) -> list[ast.Call]:
    """Return the call that an instruction makes. Python 3.10 knows only the instruction's line."""
    calls = source_of(path).calls_at(line)
    if sys.version_info >= (3, 11):
        _, last, _, column = next(islice(code.co_positions(), offset // 2, None))
        return [call for call in calls if (call.end_lineno, call.end_col_offset) == (last, column)] or calls
    return calls


def _can_profile() -> bool:
    return sys.getprofile() is None or is_own_profile()


def _check_of(meaning: str, bound: Any) -> Check:
    if meaning == handmade.LOWER:
        return (
            Check(CheckKind.ABOVE, math.inf, formula=UNREAD)
            if bound is UnreadError
            else Check(CheckKind.ABOVE, as_number(bound, min))
        )
    if bound is UnreadError:
        return Check(formula=UNREAD)
    if meaning == handmade.LINEAR:
        return Check(absolute=as_number(bound[0]), relative=as_number(bound[1]))
    if meaning == handmade.RELATIVE:
        return Check(relative=as_number(bound))
    return Check(absolute=as_number(bound))
