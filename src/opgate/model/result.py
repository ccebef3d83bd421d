"""What one test did."""

from dataclasses import dataclass, field
from datetime import datetime, timezone

from opgate.model.cell import Cell
from opgate.model.enums import StrEnum
from opgate.model.error_size import MAX_SEARCHED, size_in
from opgate.model.evidence import NO_EVIDENCE, Evidence
from opgate.model.failure import FELL_BACK, NO_MESSAGE, Failure, FailureKind
from opgate.model.read_only import read_only


def timestamp() -> str:
    """Return the present time, as results record it: ISO 8601, in UTC."""
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


class Outcome(StrEnum):
    """How a test ended, in JUnit's terms."""

    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class Attempt:
    """A failed try of a test that ran more than once."""

    message: str
    failure: Failure | None = None
    seconds: float = 0.0
    card: str = ""
    time: str = ""
    drained: bool = False
    """The test ran again because its card was drained, and not as one of its suite's retries."""


@read_only
class Result:
    """The try that decides one test, which is its pass or else its first failure, with the other tries."""

    test: str
    outcome: Outcome
    seconds: float = 0.0
    message: str = ""
    detail: str = ""
    aim: Cell | None = None
    evidence: Evidence = NO_EVIDENCE
    failure: Failure | None = None
    errors: dict[str, float] = field(default_factory=dict, hash=False)
    """By signature, the size of each error that opgate measured itself, or that one of several messages states."""
    attempts: tuple[Attempt, ...] = ()
    card: str = ""
    """The host and the leased cards, as `HOST:ID,ID`. Empty for a device that all jobs share."""
    time: str = ""
    """When the test ended."""
    variant: str = ""
    round: int = 1
    """From 2 on, `test` ends in `#ROUND`."""
    suite: str = ""
    """The `<testsuite>` of another tool's report that holds the test, unless the test's class has the same name."""
    reported_as: str = ""
    """The id that another tool gave the test, if that id does not last from one build to the next."""
    skipped_by_waiver: bool = False
    is_exit_status: bool = False
    """The result stands for an exit status that the job's tests do not account for."""
    ended_process: bool = False
    """The test crashed, hung or met a device error. Only a session's journal keeps this."""
    output: str = ""
    properties: tuple[tuple[str, str], ...] = ()
    """With `output`, whatever else another tool's report said."""

    @property
    def name(self) -> str:
        """Return the id that the test has in its first round."""
        return self.test.removesuffix(f"#{self.round}") if self.round > 1 else self.test

    @property
    def failed(self) -> bool:
        """Return whether the test failed or raised."""
        return self.outcome is Outcome.FAILED or self.outcome is Outcome.ERROR

    @property
    def fell_back(self) -> bool:
        """Return whether the test passed without entering the kernel that it aims at."""
        if self.outcome is not Outcome.PASSED or self.aim is None or self.evidence.entered is None:
            return False
        return self.aim not in self.evidence.entered and self.aim not in self.evidence.composite

    @property
    def fault(self) -> Failure | None:
        """Return how the test failed or fell back, or None if it did neither."""
        if self.outcome is Outcome.PASSED:
            return FELL_BACK if self.fell_back else None
        if self.failed:
            return self.failure or Failure.of_report(self.message or self.detail, self.outcome is Outcome.ERROR)
        return None

    def spellings(self, part: Failure) -> list[Failure]:
        """Return what a stored waiver or baseline may call a part of the failure. Format 2 did not read CTest's log."""
        if self.message in ("", "Failed"):
            return [part, Failure(part.kind, self.message or NO_MESSAGE)]
        return [part]

    def error_size(self, part: Failure) -> float | None:
        """Return the size of the numeric error in one part of the failure, if it is known."""
        if part.kind is not FailureKind.MISMATCH:
            return None
        if self.errors or self.evidence.method in ("reference", "replay"):
            return self.errors.get(part.signature)
        return size_in(self.message[:MAX_SEARCHED]) or size_in(self.detail[-MAX_SEARCHED:], stated_only=True)

    @property
    def lacks_signature(self) -> bool:
        """Return whether the test failed and `fault` is only a guess from its message, as in results of format 1."""
        return self.failed and self.failure is None

    @property
    def was_retried(self) -> bool:
        """Return whether the test has had one of its suite's retries."""
        return any(not attempt.drained for attempt in self.attempts)

    def as_attempts(self, drained: bool = False) -> tuple[Attempt, ...]:
        """Return every try so far, for the result of the next try to keep."""
        last = Attempt(self.message, self.fault, self.seconds, self.card, self.time, drained)
        return (*self.attempts, last)
