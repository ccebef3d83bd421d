"""Follows the exceptions that pass through a project's own code while a test runs, also those that it catches.

A passing test is flaky if a decorator called it again with the same arguments after it had failed. It is also flaky if
an assertion or a `RuntimeError` was caught by a loop that ends at its first success, or by a decorator with `retry` in
its name. An error that the test expects is no retry, and neither is a loop over different inputs.
"""

from __future__ import annotations

import contextlib
import sys
import unittest
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import Any

from opgate.model import Attempt
from opgate.model.device_errors import find_device_error
from opgate.worker.existing.checks.catching import Fate, fate_at
from opgate.worker.existing.checks.stack import has_returned
from opgate.worker.existing.failures import failure_of, is_assertion, message_of, text_of

MAX_ATTEMPTS = 10


class CaughtErrors:
    """Follows one run of a test. It keeps only texts, since an exception would keep tensors alive."""

    def __init__(self, function: str, device_errors: Sequence[str]) -> None:
        """`function` is the name of the test's function."""
        self.attempts: list[Attempt] = []
        """The failures after which the test, or a part of it, was tried again."""
        self.device_errors: set[str] = set()
        self.expected_device_errors: set[str] = set()
        self._function = function
        self._patterns = device_errors
        self._call: tuple[CodeType, list[int]] | None = None
        """The last call of the test's function, with the identities of its arguments."""
        self._raised: Attempt | None = None
        """The last exception in that call."""

    def follow(self, frame: FrameType) -> Any:
        """Return the trace function for a frame of the project's own code that begins."""
        if frame.f_code.co_name == self._function:
            self._enter_test(frame)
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
            frame.f_trace_lines |= sys.version_info < (3, 11)
            _, error, stack = argument
            if not isinstance(error, StopIteration):
                with contextlib.suppress(Exception):  # whatever was raised, the test must go on
                    self._on_exception(frame, error.with_traceback(stack))
        elif event == "return" and self._raised and frame.f_code.co_name == self._function and has_returned(frame):
            self._raised = None
        return None  # the frame keeps its trace function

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
