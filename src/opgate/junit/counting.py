"""One outcome for each test case. Headers are never trusted: real tools get them wrong."""

from dataclasses import dataclass

from lxml.etree import _Element

from opgate.model import Outcome

OUTCOME_TAGS = {"error": Outcome.ERROR, "failure": Outcome.FAILED, "skipped": Outcome.SKIPPED}
TAG_BY_OUTCOME = {outcome: tag for tag, outcome in OUTCOME_TAGS.items()}
FAILING = (Outcome.FAILED, Outcome.ERROR)
FAILURE_TAGS = ("failure", "error")
RERUN_TAGS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_SEVERITY = {"error": 3, "failure": 2, "skipped": 1}
# CTest writes these as skips, and itself counts them as failures.
_CTEST_FAULTS = ("Unable to find executable", "Required Files Missing", "Fixture dependency failed")


@dataclass
class Totals:
    """The number of test cases, in all and by outcome."""

    tests: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0

    def add(self, outcome: Outcome, count: int = 1) -> None:
        """Count `count` more cases that have the given outcome."""
        self.tests += count
        if outcome is Outcome.PASSED:
            self.passed += count
        elif outcome is Outcome.FAILED:
            self.failed += count
        elif outcome is Outcome.ERROR:
            self.errors += count
        else:
            self.skipped += count

    def include(self, other: "Totals") -> None:
        """Count the cases of other totals too."""
        self.tests += other.tests
        self.passed += other.passed
        self.failed += other.failed
        self.errors += other.errors
        self.skipped += other.skipped

    def header(self) -> dict[str, str]:
        """Return the counts as the attributes of a suite."""
        counts = {"tests": self.tests, "failures": self.failed, "errors": self.errors, "skipped": self.skipped}
        return {key: str(count) for key, count in counts.items()}

    @property
    def executed(self) -> int:
        """Return the number of cases that were not skipped."""
        return self.tests - self.skipped


def outcome_of(case: _Element) -> tuple[Outcome, _Element | None]:
    """Return a test case's outcome, and the child element that decides the outcome, if any does."""
    worst = None
    worst_severity = 0
    for child in case:
        severity = _SEVERITY.get(child.tag, 0)  # type: ignore[arg-type]
        if severity > worst_severity:
            worst = child
            worst_severity = severity
    if worst is not None:
        outcome = OUTCOME_TAGS[str(worst.tag)]
        is_ctest_skip = outcome is Outcome.SKIPPED and case.get("status") == "notrun"
        if is_ctest_skip and worst.get("message", "").startswith(_CTEST_FAULTS):
            return Outcome.ERROR, worst
        return outcome, worst
    # pytest leaves a nameless case for the test that was running when the run was cut short.
    if case.get("name") is None:
        return Outcome.ERROR, None
    for child in case:  # Surefire writes these only for a test that never passed
        if child.tag == "rerunFailure":
            return Outcome.FAILED, child
        if child.tag == "rerunError":
            return Outcome.ERROR, child
    return Outcome.PASSED, None


def is_from_pytest(suite: _Element) -> bool:
    """Return whether pytest wrote a suite."""
    root = suite.getroottree().getroot()
    return suite.get("name") == "pytest" or root.get("name") == "pytest tests"


def declared(suite: _Element, attribute: str) -> int:
    """Return a count from a suite's header, or 0 if the count is missing or is not a number."""
    try:
        return max(int(float(suite.get(attribute, "0").replace(",", ""))), 0)
    except (ValueError, OverflowError):
        return 0
