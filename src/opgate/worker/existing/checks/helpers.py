"""Follows the calls of comparison helpers: records each that succeeds, and hides the kernels that it runs."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
import pkgutil
import threading
import unittest
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from types import BuiltinFunctionType, CodeType, FrameType
from typing import Any

from opgate.model.checks import UNREAD, Check, CheckKind
from opgate.worker.existing.checks import op_tests
from opgate.worker.existing.checks.forms import FORMS, Arguments, Form
from opgate.worker.existing.checks.operands import counted, input_of, is_about_values, rounding_error
from opgate.worker.existing.checks.recorder import Recorder
from opgate.worker.existing.checks.source import name_of, source_of
from opgate.worker.existing.checks.stack import has_returned

# These return their answer, and check nothing unless the test looks at it.
_PREDICATES = {"allclose", "isclose", "array_equal", "array_equiv", "equal", "equal_all", "approx"}


@dataclass(frozen=True)
class Helper:
    """A known helper that this process has."""

    name: str
    form: Form
    decorators: frozenset[CodeType]
    """The code of the functions that lie between the helper's own and its caller."""


class Helpers:
    """Finds the known helpers, and follows those that are written in Python."""

    def __init__(self, recorder: Recorder, framework: str, hide: Callable[[str], AbstractContextManager[None]]) -> None:
        """`hide` takes the name of a helper, and keeps the kernels of a block from the witness."""
        self.recorder = recorder
        self.hide = hide
        self.followers: dict[int, Callable[[FrameType], Any]] = {}
        """By the identity of a function's code. Each returns the trace function for a frame of that code."""
        self._native: dict[int, Helper] = {}
        """The helpers that are written in C, by their identity. Their calls have no frame."""
        self._comparing: set[int] = set()
        for target, form in FORMS.items():
            if target.partition(":")[0].partition(".")[0] not in {"torch", "paddle"} - {framework}:
                with contextlib.suppress(ImportError, AttributeError):  # this version lacks it
                    self._add(pkgutil.resolve_name(target), target.replace(":", ".").rpartition(".")[2], form)
        self.followers[id(unittest.TestCase.doCleanups.__code__)] = self._note_white_lists
        self.native_names = {helper.name for helper in self._native.values()}

    def _add(self, function: Any, name: str, form: Form) -> None:
        decorators = set()
        while hasattr(function, "__wrapped__"):
            if inspect.isfunction(function):
                decorators.add(function.__code__)
            function = function.__wrapped__
        helper = Helper(name, form, frozenset(decorators))
        if inspect.isfunction(function):
            self.followers[id(function.__code__)] = functools.partial(self._follow, helper)
        else:
            self._native[id(function)] = helper

    def find_native(self, function: object) -> Helper | None:
        """Return the helper in C that a function, a bound method or a `partial` is."""
        if type(function) is functools.partial:
            return self.find_native(function.func)
        if (
            type(function) is BuiltinFunctionType
            and function.__name__ in self.native_names
            and id(function) not in self._native
        ):
            function = getattr(type(function.__self__), function.__name__, None)
        return self._native.get(id(function))

    def may_call_native(self, module: str, code: CodeType) -> bool:
        """Return whether installed code names a helper in C whose call would matter."""
        names = {helper.name for helper in self._native.values() if helper.form.passed or "test" in module}
        return not module.startswith(("numpy", "opgate.")) and not names.isdisjoint(code.co_names)

    def is_comparing(self) -> bool:
        """Return whether this thread is inside a helper that only compares."""
        return threading.get_ident() in self._comparing

    def note_passed(self, helper: Helper, given: Arguments) -> None:
        """Count the `atol` and `rtol` of a call."""
        passed = helper.form.passed(given) if helper.form.passed else None
        if passed:
            self.recorder.atol[passed.absolute] += 1
            self.recorder.rtol[passed.relative] += 1

    def record(
        self, helper: Helper, given: Arguments, caller: FrameType, line: int, site: object, is_unread: bool = False
    ) -> None:
        """Record the check of a call that has succeeded."""
        check = helper.form.check(given)
        if check:
            check = replace(check, formula=UNREAD) if is_unread else check
            check = _as_used(check, helper.name, caller.f_code.co_filename, line)
        if check:
            self.recorder.add(
                check,
                caller,
                line,
                site,
                lambda frame: _option_expressions(helper, frame, line if frame is caller else frame.f_lineno),
            )

    def _follow(self, helper: Helper, frame: FrameType) -> Any:
        if self.is_comparing():
            return None
        thread = threading.get_ident()
        is_check = self.recorder.is_recording()
        given = helper.form.bind(*_arguments(frame))
        ending = ExitStack()
        if is_check:
            self.recorder.in_helper.add(thread)
            ending.callback(self.recorder.in_helper.discard, thread)
        if helper.form.passed:
            self._comparing.add(thread)
            ending.callback(self._comparing.discard, thread)
            ending.enter_context(self.hide(helper.name))
            with contextlib.suppress(Exception):  # whatever the arguments are, the test must go on
                self.note_passed(helper, given)

        def on_event(frame: FrameType, event: str, result: Any) -> None:
            if event != "return":
                return
            with ending, contextlib.suppress(Exception):
                caller = frame.f_back
                while caller and helper.decorators and caller.f_code in helper.decorators:
                    caller = caller.f_back
                if is_check and caller and result is not False and has_returned(frame):
                    self.record(helper, given, caller, caller.f_lineno, caller.f_lasti)

        frame.f_trace_lines = False
        return on_event

    def _note_white_lists(self, frame: FrameType) -> None:
        """Record the white lists that name a unittest case's op, which is known once the case has run."""
        with contextlib.suppress(Exception):
            self.recorder.exemptions.update(op_tests.white_list_entries(frame.f_locals["self"]))


def _arguments(frame: FrameType) -> tuple[list[Any], dict[str, Any]]:
    """Return the positional and the keyword arguments of a frame that begins."""
    names, more_args, more_kwargs, values = inspect.getargvalues(frame)
    count = frame.f_code.co_argcount
    args = [*(values[name] for name in names[:count]), *(values[more_args] if more_args else ())]
    return args, {name: values[name] for name in names[count:]} | (values[more_kwargs] if more_kwargs else {})


@functools.lru_cache(maxsize=4096)
def _as_used(check: Check, name: str, path: str, line: int) -> Check | None:
    """Return what a helper's check amounts to in the line that calls the helper."""
    nodes = source_of(path).nodes_at(line)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    call = next((call for call in calls if name_of(call) == name), None)
    if call is None:
        return check
    users = [user for user in calls if call in input_of(user)]
    if name in _PREDICATES and isinstance(nodes[0], ast.Expr):
        unasserted = [call, *(user for user in users if name_of(user) == "all")]
        if nodes[0].value in unasserted:
            return None
    if name == "isclose" and any(name_of(user) in ("any", "mean") for user in users):
        return replace(check, kind=CheckKind.PARTLY)
    if not check.is_exact:
        return check
    operands = call.args[:2]
    if not all(is_about_values(operand) and not counted(operand) for operand in operands):
        return None
    return Check(absolute=rounding_error(operands))


def _option_expressions(helper: Helper, frame: FrameType, line: int) -> Iterator[ast.expr]:
    """Yield what a line passes as a helper's tolerances."""
    form = helper.form
    for call in source_of(frame.f_code.co_filename).calls_at(line):
        for keyword in call.keywords:
            if keyword.arg != "msg" and (keyword.arg in form.options or keyword.arg is None):
                yield keyword.value
        if name_of(call) == helper.name:
            first = len([operand for operand in form.operands if operand != "self"])
            for option, argument in zip(form.options, call.args[first:], strict=False):
                if option != "msg":
                    yield argument
