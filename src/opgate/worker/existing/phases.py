"""What pytest reported of one run of one test: its setup, its call, its subtests and its teardown."""

from __future__ import annotations

import os
import traceback
from typing import Any, NamedTuple

from opgate.model import Outcome, Result
from opgate.worker.existing.failures import failure_of, is_assertion, message_of, stack_of

OUTPUT_TAIL = 8 << 10


def output_tail() -> str:
    """Return the end of what the running test has printed."""
    size = os.fstat(2).st_size
    text = os.pread(2, OUTPUT_TAIL, max(size - OUTPUT_TAIL, 0)).decode(errors="replace").strip()
    return f"\n--- output ---\n{text}" if text else ""


class Phase(NamedTuple):
    """One of pytest's reports, with what was raised."""

    report: Any
    error: BaseException | None


class Phases:
    """The reports of one run of a test, in the order in which they came."""

    def __init__(self) -> None:
        self._phases: list[Phase] = []

    def add(self, report: Any, error: BaseException | None) -> None:
        """Take the next report."""
        self._phases.append(Phase(report, error))

    def result(self, test: str) -> Result:
        """Return the test's result, without evidence. A failure in any phase or subtest decides."""
        for report, error in self._phases:
            if not report.failed:
                continue
            outcome = Outcome.FAILED if report.when == "call" else Outcome.ERROR
            if error is None:
                return Result(test, outcome, message=report.longreprtext, detail=output_tail())
            detail = stack_of(error) + output_tail()
            return Result(test, outcome, message=message_of(error), detail=detail, failure=failure_of(error))
        if self.passed():
            return Result(test, Outcome.PASSED)
        for report, _ in self._phases:
            if hasattr(report, "wasxfail"):
                return Result(test, Outcome.SKIPPED, message=f"expected to fail: {report.wasxfail}")
            if report.skipped:
                return Result(test, Outcome.SKIPPED, message=str(report.longrepr[-1]))
        return Result(test, Outcome.ERROR, message="pytest gave no report of its call")

    def passed(self) -> bool:
        """Return whether the test passed, teardown aside: a class may check there that all of its tests have run."""
        reports = [phase.report for phase in self._before_teardown()]
        if not reports or any(report.failed or hasattr(report, "wasxfail") for report in reports):
            return False
        return bool(reports[-1].when == "call" and reports[-1].passed)  # subtests report before their test

    def failed_an_assertion(self, framework: str) -> bool:
        """Return whether an assertion of the test's own failed. One inside the framework is the framework choking."""
        errors = [phase.error for phase in self._before_teardown() if phase.report.failed]
        if not errors or errors[0] is None or not is_assertion(errors[0]):
            return False
        *_, (innermost, _) = traceback.walk_tb(errors[0].__traceback__)
        package, *modules = innermost.f_globals.get("__name__", "").split(".")
        return bool(package != framework or "testing" in modules)

    def _before_teardown(self) -> list[Phase]:
        return [phase for phase in self._phases if phase.report.when != "teardown"]
