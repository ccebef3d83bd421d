"""How pytest's session ended: whether its exit status says more than its reports do."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from opgate.model import Failure, FailureKind, Outcome, Result
from opgate.worker.log import Log


class _Untouched(int):
    """An exit status that no hook has set, though one might set the same number."""


class Ending:
    """A pytest plugin that watches what a session collects, and who decides its exit status."""

    def __init__(self) -> None:
        self.collected = 0
        self._has_skipped_collection = False
        self._failed_reports = 0
        self._was_failed_by_hook = False

    def pytest_itemcollected(self) -> None:
        self.collected += 1

    def pytest_collectreport(self, report: Any) -> None:
        self._has_skipped_collection |= report.skipped
        self._failed_reports += report.failed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        self._failed_reports += report.failed

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any) -> Generator[None, Any, None]:
        # A check at the end of the run must not hide behind a failed test, which may be waived.
        status = session.exitstatus
        if status == pytest.ExitCode.TESTS_FAILED:
            session.exitstatus = status = _Untouched(status)
        yield
        was_set = session.exitstatus is not status and session.exitstatus != pytest.ExitCode.OK
        self._was_failed_by_hook = was_set or session.testsfailed > self._failed_reports

    def result(self, file_id: str, status: int, log: Log) -> Result | None:
        """Return a failure of the whole file if the tests' results do not account for pytest's exit status."""
        if status == pytest.ExitCode.OK:
            return None
        if status == pytest.ExitCode.NO_TESTS_COLLECTED:
            if self.collected or self._has_skipped_collection:
                return None
            message = "pytest finds no test in this file; see why, or put the file in the suite's `exclude`"
            failure = Failure(FailureKind.ERROR, "no test was collected")
        elif status == pytest.ExitCode.TESTS_FAILED and self._failed_reports and not self._was_failed_by_hook:
            return None
        else:
            message = f"pytest exited with status {status}, which its tests' results do not account for"
            failure = Failure(FailureKind.ERROR, f"pytest exited with status {status}")
        return Result(file_id, Outcome.ERROR, message=message, detail=log.tail(), failure=failure)
