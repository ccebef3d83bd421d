"""Wraps comparison helpers, so that each call that succeeds is recorded."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import sys
import unittest
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from opgate.model.checks import Check
from opgate.worker.existing.checks import op_tests
from opgate.worker.existing.checks.forms import FORMS, Form
from opgate.worker.existing.checks.handmade import is_about_values
from opgate.worker.existing.checks.recorder import Recorder
from opgate.worker.existing.checks.source import name_of, source_of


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
        setattr(owner, attribute, _NumPyFunction(watched) if module == "numpy" else watched)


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
            if caller.f_code is _NumPyFunction.__call__.__code__:
                caller = sys._getframe(2)
            if check and (check != Check() or _compares_values(name, caller)):
                recorder.add(check, caller, expressions)
        return result

    return _watched_helper


def _compares_values(name: str, caller: FrameType) -> bool:
    return _call_compares_values(name, caller.f_code.co_filename, caller.f_lineno)


@functools.cache
def _call_compares_values(name: str, path: str, line: int) -> bool:
    for call in source_of(path).calls_at(line):
        if name_of(call) == name:
            return all(is_about_values(operand) for operand in call.args[:2])
    return True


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


class _NumPyFunction:
    """A wrapper that equals the function it wraps, since `__array_function__` looks functions up in tables."""

    def __init__(self, wrapper: Callable[..., Any]) -> None:
        self._wrapper = wrapper
        self._original: Any = wrapper
        while getattr(self._original, "__code__", None) and hasattr(self._original, "__wrapped__"):
            self._original = self._original.__wrapped__
        functools.update_wrapper(self, wrapper)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __reduce__(self) -> str:
        return self._wrapper.__name__
