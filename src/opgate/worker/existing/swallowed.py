"""Errors that never fail a test, and may still say that the device has: in a finaliser, a thread or a warning.

Those that a test expects are kept apart: the test has passed, though its process cannot go on.
"""

import sys
import threading
import unittest.case
from collections.abc import Callable
from typing import Any

import pytest

from opgate.worker.existing.failures import causes_of, text_of


class SwallowedErrors:
    """A pytest plugin that keeps the texts of such errors."""

    def __init__(self) -> None:
        self._texts: list[str] = []
        self._expected: list[str] = []

    def pytest_collection_finish(self) -> None:
        # By now pytest has set its own hooks, which keep the errors out of the output.
        sys.unraisablehook = self._noting(sys.unraisablehook)
        threading.excepthook = self._noting(threading.excepthook)
        self._watch_expectations()

    def pytest_warning_recorded(self, warning_message: Any) -> None:
        self._texts.append(str(warning_message.message))

    def take(self) -> list[str]:
        """Return the texts since the last call."""
        texts = self._texts
        self._texts = []
        return texts

    def take_expected(self) -> list[str]:
        """Return the texts of what `pytest.raises` and `assertRaises` have caught since the last call."""
        texts = self._expected
        self._expected = []
        return texts

    def _watch_expectations(self) -> None:
        exception_info: Any = pytest.ExceptionInfo
        raises_context: Any = vars(unittest.case)["_AssertRaisesContext"]
        fill = exception_info.fill_unfilled
        leave = raises_context.__exit__

        def noting_fill(info: Any, raised: tuple[Any, BaseException, Any]) -> Any:
            self._expected.extend(map(text_of, causes_of(raised[1])))
            return fill(info, raised)

        def noting_leave(context: Any, kind: Any, error: BaseException | None, stack: Any) -> Any:
            self._expected.extend(map(text_of, causes_of(error)))
            return leave(context, kind, error, stack)

        exception_info.fill_unfilled = noting_fill
        raises_context.__exit__ = noting_leave

    def _noting(self, hook: Callable[[Any], object]) -> Callable[[Any], None]:
        def noting(arguments: Any) -> None:
            self._texts.extend(map(text_of, causes_of(arguments.exc_value)))
            hook(arguments)

        return noting
