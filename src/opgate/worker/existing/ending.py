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

    def __init__(self, suite_has_filter: bool) -> None:
        """A suite that deselects tests itself, as with `select`, may well leave none in a file."""
        self.has_tests = False
        """Whether any test is left once pytest has deselected."""
        self._suite_has_filter = suite_has_filter
        self._collected = 0
        self._has_skipped_collection = False
        self._failed_reports = 0
        self._was_failed_by_hook = False

    def pytest_itemcollected(self) -> None:
        self._collected += 1

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        items = session.items
        self.has_tests = bool(items)
        outcome = yield
        session.items = items  # opgate's loop hid them from the other loops
        if outcome.excinfo and not session.shouldfail:
            self._was_failed_by_hook = True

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
        self._was_failed_by_hook |= was_set or session.testsfailed > self._failed_reports

    def result(self, file_id: str, status: int, log: Log) -> Result | None:
        """Return a failure of the whole file if the tests' results do not account for pytest's exit status."""
        if status == pytest.ExitCode.OK:
            return None
        if status == pytest.ExitCode.NO_TESTS_COLLECTED:
            if self._has_skipped_collection or (self._collected and self._suite_has_filter):
                return None
            if self._collected:
                message = "the project's pytest settings deselect all of this file; put it in the suite's `exclude`"
                failure = Failure(FailureKind.ERROR, "every test was deselected")
            else:
                message = "pytest finds no test in this file; see why, or put the file in the suite's `exclude`"
                failure = Failure(FailureKind.ERROR, "no test was collected")
        elif status == pytest.ExitCode.TESTS_FAILED and self._failed_reports and not self._was_failed_by_hook:
            return None
        else:
            message = f"pytest exited with status {status}, which its tests' results do not account for"
            failure = Failure(FailureKind.ERROR, f"pytest exited with status {status}")
        return Result(file_id, Outcome.ERROR, message=message, detail=log.tail(), failure=failure)
