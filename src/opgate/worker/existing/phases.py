"""What pytest reported of one run of one test: its setup, its call, its subtests, its teardown and any reruns."""

from __future__ import annotations

import re
import traceback
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from opgate.model import Attempt, Evidence, Failure, Outcome, Result
from opgate.model.error_size import sizes_by_signature
from opgate.model.secrets import redact
from opgate.worker.existing.failures import causes_of, failure_of, is_assertion, message_of, stack_of, text_of
from opgate.worker.process.log import Log

MAX_LABEL = 200

_ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


class Phase(NamedTuple):
    """One of pytest's reports, with what was raised."""

    report: Any
    error: BaseException | None

    @property
    def failed(self) -> bool:
        """Return whether pytest counts the report as a failure."""
        return bool(self.report.failed) and not hasattr(self.report, "wasxfail")

    @property
    def is_subtest(self) -> bool:
        """Return whether the report is of a subtest."""
        return hasattr(self.report, "context")

    @property
    def label(self) -> str:
        """Return a subtest's message and parameters, or nothing for any other phase."""
        if not self.is_subtest:
            return ""
        context = self.report.context
        words = [] if context.msg is None else [str(context.msg)]
        words += [f"{name}={value}" for name, value in context.kwargs.items()]
        text = " ".join(redact(", ".join(words)).replace(";", ",").split())
        return f"subtest [{_ADDRESS.sub('#', text)[:MAX_LABEL]}]"

    @property
    def message(self) -> str:
        """Return what went wrong."""
        text = message_of(self.error) if self.error else self.report.longreprtext
        return f"{self.label}: {text}" if self.label else text

    @property
    def failure(self) -> Failure:
        """Return how the phase failed."""
        if self.error:
            failure = failure_of(self.error)
        else:
            failure = Failure.of_report(self.report.longreprtext, is_error=self.report.when != "call")
        if self.label:
            return failure.at(self.label)
        if self.report.when != "call":
            return failure.at(f"in {self.report.when}:")
        return failure


class Phases:
    """The reports of one run of a test. Those that are logged decide, as they do for pytest."""

    def __init__(self) -> None:
        self._made: list[Phase] = []
        self._logged: list[Phase] = []

    def make(self, report: Any, error: BaseException | None) -> None:
        """Take a report as it is made. A plugin that runs the test again may change the report, or never log it."""
        self._made.append(Phase(report, error))

    def log(self, report: Any) -> None:
        """Take a report as it is logged."""
        if hasattr(report, "context") and self._made:  # a subtest's is a copy of the last that was made
            self._made[-1] = Phase(report, self._made[-1].error)
        made = [phase for phase in self._made if phase.report is report]
        self._logged.append(made[0] if made else Phase(report, None))

    def result(self, test: str, log: Log, own_attempts: Sequence[Attempt] = ()) -> Result:
        """Return the test's result, without the kernels that it entered. The test itself retried `own_attempts`."""
        failed = self._failed()
        if failed:
            outcome = Outcome.FAILED if failed[0].report.when == "call" else Outcome.ERROR
            message = "\n".join(phase.message for phase in failed)
            errors = {}
            if len(failed) > 1:
                errors = sizes_by_signature((phase.failure, phase.message) for phase in failed)
                # First, so that each is named however much is cut later.
                message = "\n".join(phase.message.partition("\n")[0] for phase in failed) + f"\n\n{message}"
            detail = "".join(stack_of(phase.error) for phase in failed[:1] if phase.error) + log.tail()
            failure = Failure.combined(phase.failure for phase in failed)
            return Result(test, outcome, message=message, detail=detail, failure=failure, errors=errors)
        if self.passed():
            attempts = tuple(Attempt(phase.message, phase.failure) for phase in self._discarded())
            retry = "a plugin's rerun" if attempts else "a retry of its own"
            attempts = attempts or tuple(own_attempts)
            flaky = f"it passed on {retry}, after: {attempts[0].message}" if attempts else ""
            return Result(test, Outcome.PASSED, attempts=attempts, evidence=Evidence(flaky=flaky))
        for report, _ in reversed(self._logged):
            if hasattr(report, "wasxfail"):
                return Result(test, Outcome.SKIPPED, message=f"expected to fail: {report.wasxfail}")
            if report.skipped:
                return Result(test, Outcome.SKIPPED, message=skip_reason(report))
        return Result(test, Outcome.ERROR, message="pytest gave no report of its call")

    def passed(self) -> bool:
        """Return whether the test passed, teardown aside: a class may check there that all of its tests have run."""
        phases = self._before_teardown()
        calls = [phase.report for phase in phases if phase.report.when == "call" and not phase.is_subtest]
        subtests = [phase.report for phase in phases if phase.is_subtest]
        if not calls or any(phase.failed for phase in phases):
            return False
        return _really_passed(calls[-1]) and (not subtests or any(map(_really_passed, subtests)))

    def failed_an_assertion(self, framework: str) -> bool:
        """Return whether an assertion of the test's own failed. One inside the framework is the framework choking."""
        errors = [phase.error for phase in self._before_teardown() if phase.failed]
        if not errors or errors[0] is None:
            return False
        for error in causes_of(errors[0]):  # a wrapped assertion is an assertion
            if is_assertion(error) and error.__traceback__:
                *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
                package, *modules = innermost.f_globals.get("__name__", "").split(".")
                return bool(package != framework or "testing" in modules)
        return False

    def teardown(self) -> Phases:
        """Return the reports of the teardown alone."""
        teardown = Phases()
        teardown._logged = [phase for phase in self._logged if phase.report.when == "teardown"]
        return teardown

    def failed(self) -> bool:
        """Return whether any phase failed."""
        return bool(self._failed())

    def texts(self) -> Iterator[str]:
        """Yield the whole text of every exception, expected or not, and all that the test logged."""
        for report, error in self._made:
            yield report.caplog
            yield from map(text_of, causes_of(error))

    def _failed(self) -> list[Phase]:
        failed = [phase for phase in self._logged if phase.failed]
        if any(phase.is_subtest for phase in failed):  # pytest then fails the test itself too, with no exception
            return [phase for phase in failed if phase.is_subtest or phase.error]
        return failed

    def _discarded(self) -> list[Phase]:
        """Return the phases of a passing test that went wrong, and which a plugin took back."""
        discarded = []
        for phase in self._made:
            was_expected = phase.report.skipped or hasattr(phase.report, "wasxfail")
            if not was_expected and (phase.error or not phase.report.passed):
                discarded.append(phase)
        return discarded

    def _before_teardown(self) -> list[Phase]:
        return [phase for phase in self._logged if phase.report.when != "teardown"]


def skip_reason(report: Any) -> str:
    """Return why a test or a file was skipped."""
    return str(report.longrepr[-1] if isinstance(report.longrepr, tuple | list) else report.longrepr)


def _really_passed(report: Any) -> bool:
    return bool(report.passed) and not hasattr(report, "wasxfail")
