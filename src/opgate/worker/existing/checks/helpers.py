"""Wraps comparison helpers, so that each call that succeeds is recorded."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import inspect
import sys
import unittest
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FrameType
from typing import Any

from opgate.model.checks import Check, CheckKind
from opgate.worker.existing.checks import op_tests
from opgate.worker.existing.checks.forms import FORMS, Form
from opgate.worker.existing.checks.operands import counted, input_of, is_about_values, rounding_error
from opgate.worker.existing.checks.recorder import Recorder
from opgate.worker.existing.checks.source import name_of, source_of

# These return their answer, and check nothing unless the test looks at it.
_PREDICATES = {"allclose", "isclose", "array_equal", "array_equiv", "equal", "equal_all", "approx"}


def watch_helpers(recorder: Recorder, framework: str) -> None:
    """Replace each known helper that exists with one that records its calls."""
    for target, form in FORMS.items():
        module, _, name = target.partition(":")
        if module.partition(".")[0] in {"torch", "paddle"} - {framework}:
            continue
        *path, attribute = name.split(".")
        try:
            owner = functools.reduce(getattr, path, importlib.import_module(module))
            helper = getattr(owner, attribute)
        except (ImportError, AttributeError):
            continue
        watched = _wrap(helper, attribute, form, recorder)
        original = inspect.unwrap(helper, stop=lambda function: not inspect.isfunction(function))
        if not path and not inspect.isfunction(original):
            watched = _NativeFunction(watched, original)
            _make_scriptable(watched, original)
        setattr(owner, attribute, watched)


def _make_scriptable(watched: Callable[..., Any], original: Callable[..., Any]) -> None:
    """Tell TorchScript that a wrapper is the built-in function that it wraps."""
    jit = sys.modules.get("torch.jit._builtins")
    if jit and jit._find_builtin(original):
        jit._register_builtin(watched, jit._find_builtin(original))


def watch_white_lists(recorder: Recorder) -> None:
    """Record the white lists that name a unittest case's op, which is known once the case has run."""
    do_cleanups = unittest.TestCase.doCleanups

    @functools.wraps(do_cleanups)
    def watched(test_case: unittest.TestCase) -> Any:
        with contextlib.suppress(Exception):
            recorder.exemptions.update(op_tests.white_list_entries(test_case))
        return do_cleanups(test_case)

    setattr(unittest.TestCase, "doCleanups", watched)  # noqa: B010


def _wrap(helper: Callable[..., Any], name: str, form: Form, recorder: Recorder) -> Callable[..., Any]:
    expressions = functools.partial(_option_expressions, name, form)

    @functools.wraps(helper)
    def _watched_helper(*args: Any, **kwargs: Any) -> Any:  # `stack.WRAPPER_NAME`
        __tracebackhide__ = True
        result = helper(*args, **kwargs)
        if recorder.is_compiling() or not recorder.is_on or result is False:
            return result
        with contextlib.suppress(Exception):  # whatever the arguments are, the test must go on
            check = form.read(args, kwargs)
            caller = sys._getframe(1)
            if caller.f_code is _NativeFunction.__call__.__code__:
                caller = sys._getframe(2)
            if check:
                check = _as_used(check, name, caller.f_code.co_filename, caller.f_lineno)
            if check:
                recorder.add(check, caller, expressions)
        return result

    return _watched_helper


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


def _option_expressions(name: str, form: Form, frame: FrameType) -> Iterator[ast.expr]:
    """Yield what the line that a frame is running passes as a helper's tolerances."""
    for call in source_of(frame.f_code.co_filename).calls_at(frame.f_lineno):
        for keyword in call.keywords:
            if keyword.arg != "msg" and (keyword.arg in form.options or keyword.arg is None):
                yield keyword.value
        if name_of(call) == name:
            first = len([operand for operand in form.operands if operand != "self"])
            for option, argument in zip(form.options, call.args[first:], strict=False):
                if option != "msg":
                    yield argument


class _NativeFunction:
    """A wrapper that equals the function it wraps, since array types look functions up in tables."""

    def __init__(self, wrapper: Callable[..., Any], original: Callable[..., Any]) -> None:
        self._wrapper = wrapper
        self._original = original
        functools.update_wrapper(self, wrapper)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce__(self) -> str:
        return self._wrapper.__name__
