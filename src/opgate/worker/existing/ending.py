"""How pytest's session ended: whether its exit status says more than its reports do."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from typing import Any

import pytest

from opgate.model import Failure, FailureKind, Outcome, Result
from opgate.worker.existing.deselection import is_due_to_suite
from opgate.worker.process.log import Log


class _Untouched(int):
    """An exit status that no hook has set, though one might set the same number."""


class Ending:
    """A pytest plugin that watches what a session collects, and who decides its exit status."""

    def __init__(self, suite_args: Sequence[str]) -> None:
        """`suite_args` may deselect tests, as `select` does, and may well leave none in a file."""
        self.has_tests = False
        """Whether any test is left once pytest has deselected."""
        self._suite_args = suite_args
        self._is_emptied_by_suite = False
        self._collected: list[Any] = []
        self._has_skipped_collection = False
        self._failed_reports = 0
        self._was_failed_by_hook = False
        self._finishing: Any = None
        """The session, once pytest has given it an exit status."""

    def pytest_itemcollected(self, item: Any) -> None:
        self._collected.append(item)

    def pytest_collection_finish(self, session: Any) -> None:
        self.has_tests = bool(session.items)
        if self._collected and not self.has_tests:
            self._is_emptied_by_suite = is_due_to_suite(session, self._collected, self._suite_args)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Generator[None, Any, None]:
        outcome = yield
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
        if session.exitstatus == pytest.ExitCode.TESTS_FAILED:
            session.exitstatus = _Untouched(session.exitstatus)
        self._finishing = session
        yield

    def is_own_status(self, status: object) -> bool:
        """Return whether pytest has given the session its exit status, and it is this one."""
        return self._finishing is not None and self._finishing.exitstatus == status

    def result(self, file_id: str, status: int, log: Log) -> Result | None:
        """Return a failure of the whole file if the tests' results do not account for pytest's exit status."""
        if status == pytest.ExitCode.OK:
            return None
        if status == pytest.ExitCode.NO_TESTS_COLLECTED:
            if self._has_skipped_collection or self._is_emptied_by_suite:
                return None
            if self._collected:
                message = "the project's pytest settings deselect all of this file; put it in the suite's `exclude`"
                failure = Failure(FailureKind.ERROR, "every test was deselected")
            else:
                message = "pytest finds no test in this file; see why, or put the file in the suite's `exclude`"
                failure = Failure(FailureKind.ERROR, "no test was collected")
        elif status == pytest.ExitCode.TESTS_FAILED and self._only_tests_failed():
            return None
        else:
            message = f"pytest exited with status {status}, which its tests' results do not account for"
            failure = Failure(FailureKind.ERROR, f"pytest exited with status {status}")
        return Result(file_id, Outcome.ERROR, message=message, detail=log.tail(), failure=failure)

    def _only_tests_failed(self) -> bool:
        session = self._finishing
        is_untouched = isinstance(session.exitstatus, _Untouched) and not self._was_failed_by_hook
        return is_untouched and self._failed_reports >= max(session.testsfailed, 1)
