"""What pytest reported of one run of one test: its setup, its call, its subtests and its teardown."""

from __future__ import annotations

import os
import re
import traceback
from dataclasses import dataclass, field
from typing import Any

import pytest

from opgate.model import Outcome

_MACHINERY = re.compile(r"/(_pytest|pluggy|unittest|opgate/worker)/|<frozen importlib")
OUTPUT_TAIL = 8 << 10


def output_tail() -> str:
    """What the running test has printed."""
    size = os.fstat(2).st_size
    text = os.pread(2, OUTPUT_TAIL, max(size - OUTPUT_TAIL, 0)).decode(errors="replace").strip()
    return f"\n--- output ---\n{text}" if text else ""


def describe(error: BaseException) -> tuple[str, str]:
    """A message and a stack. pytest's own formatting parses every file on the stack, which takes longer than a test."""
    frames = [each for each in traceback.extract_tb(error.__traceback__) if not _MACHINERY.search(each.filename)]
    message = "".join(traceback.format_exception_only(type(error), error)).strip()
    return message[:2000], "".join(traceback.format_list(frames[-30:]))


@dataclass
class Phases:
    seen: list[tuple[Any, BaseException | None]] = field(default_factory=list)
    """Each report, with what was raised."""

    def outcome(self) -> tuple[Outcome, str, str]:
        """With its message and detail. A failure in any phase or subtest decides."""
        for report, error in self.seen:
            if report.failed:
                message, stack = describe(error) if error else (report.longreprtext, "")
                return Outcome.FAILED if report.when == "call" else Outcome.ERROR, message, stack + output_tail()
        if self.passed():
            return Outcome.PASSED, "", ""
        for report, _ in self.seen:
            if hasattr(report, "wasxfail"):
                return Outcome.SKIPPED, f"expected to fail: {report.wasxfail}", ""
            if report.skipped:
                return Outcome.SKIPPED, str(report.longrepr[-1]), ""
        return Outcome.ERROR, "pytest gave no report of its call", ""

    def passed(self) -> bool:
        """Teardown is left out: a class may check there that all of its tests have run."""
        reports = [report for report, _ in self.seen if report.when != "teardown"]
        if not reports or any(report.failed or hasattr(report, "wasxfail") for report in reports):
            return False
        return bool(reports[-1].when == "call" and reports[-1].passed)  # subtests report before their test

    def failed_an_assertion(self, framework: str) -> bool:
        """An assertion of the test's, that is. One inside the framework is the framework choking on a wrong value."""
        error = next((error for report, error in self.seen if report.failed and report.when != "teardown"), None)
        if not isinstance(error, AssertionError | pytest.fail.Exception) or str(error).startswith("Timeout"):
            return False
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        package, *inner = frame.f_globals.get("__name__", "").split(".")
        return bool(package != framework or "testing" in inner)
