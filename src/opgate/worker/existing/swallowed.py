"""Errors that never fail a test, and may still say that the device has: in a finaliser, a thread or a warning."""

import sys
import threading
from collections.abc import Callable
from typing import Any

from opgate.worker.existing.failures import causes_of


class SwallowedErrors:
    """A pytest plugin that keeps the texts of such errors."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def pytest_collection_finish(self) -> None:
        # By now pytest has set its own hooks, which keep the errors out of the output.
        sys.unraisablehook = self._noting(sys.unraisablehook)
        threading.excepthook = self._noting(threading.excepthook)

    def pytest_warning_recorded(self, warning_message: Any) -> None:
        self._texts.append(str(warning_message.message))

    def take(self) -> list[str]:
        """Return the texts since the last call."""
        texts = self._texts
        self._texts = []
        return texts

    def _noting(self, hook: Callable[[Any], object]) -> Callable[[Any], None]:
        def noting(arguments: Any) -> None:
            self._texts.extend(map(str, causes_of(arguments.exc_value)))
            hook(arguments)

        return noting
