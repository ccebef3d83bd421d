"""Follows the exceptions that pass through a project's own code while a test runs, also those that it catches."""

from __future__ import annotations

import contextlib
import dis
import re
import sys
import threading
import unittest
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any

from opgate.model import Attempt
from opgate.model.device_errors import find_device_error
from opgate.worker.existing.checks.catching import Fate, fate_at
from opgate.worker.existing.checks.stack import is_library
from opgate.worker.existing.failures import failure_of, is_assertion, message_of, text_of

MAX_ATTEMPTS = 10

# These compile every Python function that runs, and would compile a trace function too.
_COMPILER = re.compile(r"/torch/_dynamo/eval_frame\.py|/paddle/jit/sot/")


class CaughtErrors:
    """A trace function for one run of a test. It keeps only texts, since an exception would keep tensors alive."""

    def __init__(self, function: str, device_errors: Sequence[str]) -> None:
        """`function` is the name of the test's function."""
        self.attempts: list[Attempt] = []
        """The failures after which the test, or a part of it, was tried again."""
        self.device_errors: set[str] = set()
        self.expected_device_errors: set[str] = set()
        self._function = function
        self._patterns = device_errors
        self._library_files: set[str] = set()
        self._call: tuple[CodeType, list[int]] | None = None
        """The last call of the test's function, with the identities of its arguments."""
        self._raised: Attempt | None = None
        """The last exception in that call."""

    def start(self) -> None:
        """Begin to trace, unless a debugger or a coverage tool does."""
        if sys.gettrace() is None:
            threading.settrace(self._on_call)
            sys.settrace(self._on_call)

    def stop(self) -> None:
        """Stop tracing."""
        if threading.gettrace() == self._on_call:
            threading.settrace(None)
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        if code.co_filename in self._library_files:
            return None
        if code.co_name == self._function:
            self._enter_test(frame)
        elif is_library(str(frame.f_globals.get("__name__")), code.co_filename):
            if _COMPILER.search(code.co_filename):
                sys.settrace(None)
            else:
                self._library_files.add(code.co_filename)
            return None
        frame.f_trace_lines = False
        return self._on_event

    def _enter_test(self, frame: FrameType) -> None:
        call = (frame.f_code, [id(value) for value in frame.f_locals.values()])
        if self._raised and call == self._call:  # a decorator has caught the exception
            self._add_attempt(self._raised)
        self._call = call
        self._raised = None

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "exception":
            # Python 3.10 has just copied the frame's variables, and only another event lets go of the deleted ones.
            frame.f_trace_lines = sys.version_info < (3, 11)
            _, error, stack = argument
            if not isinstance(error, StopIteration):
                with contextlib.suppress(Exception):  # whatever was raised, the test must go on
                    self._on_exception(frame, error.with_traceback(stack))
        elif event == "return" and frame.f_code.co_name == self._function:
            last_instruction = dis.opname[frame.f_code.co_code[frame.f_lasti]]
            if last_instruction.startswith(("RETURN", "YIELD")):
                self._raised = None
        return self._on_event

    def _on_exception(self, frame: FrameType, error: BaseException) -> None:
        if frame.f_code.co_name == self._function and _is_failure(error):
            self._raised = Attempt(message_of(error), failure_of(error))
        device_error = find_device_error(self._patterns, [text_of(error)]) if self._patterns else None
        if not device_error and not _is_wrong_result(error):
            return
        classes = tuple(base.__name__ for base in type(error).__mro__)
        fate = fate_at(frame.f_code.co_filename, frame.f_lineno, classes)
        if device_error:
            self.device_errors.add(device_error)
            if fate is Fate.EXPECTED:
                self.expected_device_errors.add(device_error)
        elif fate is Fate.RETRIED:
            self._add_attempt(Attempt(message_of(error), failure_of(error)))
            self._raised = None

    def _add_attempt(self, attempt: Attempt) -> None:
        if len(self.attempts) < MAX_ATTEMPTS:
            self.attempts.append(attempt)


def _is_failure(error: BaseException) -> bool:
    """Return whether an exception that leaves a test's function fails the test."""
    is_rejected_example = type(error).__module__.startswith("hypothesis")
    is_error = isinstance(error, Exception) and not isinstance(error, unittest.SkipTest) and not is_rejected_example
    return is_error or is_assertion(error)


def _is_wrong_result(error: BaseException) -> bool:
    """Return whether a check or the framework failed. A loop that waits for a queue or a port is no retry."""
    return is_assertion(error) or (isinstance(error, RuntimeError) and not isinstance(error, NotImplementedError))
