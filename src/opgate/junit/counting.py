"""One outcome for each test case. Headers are never trusted: real tools get them wrong."""

from dataclasses import dataclass

from lxml.etree import _Element

from opgate.model import Outcome

OUTCOME_TAGS = {"error": Outcome.ERROR, "failure": Outcome.FAILED, "skipped": Outcome.SKIPPED}
_RANK = {"error": 3, "failure": 2, "skipped": 1}
# CTest writes these as skips, and itself counts them as failures.
_CTEST_FAULTS = ("Unable to find executable", "Required Files Missing", "Fixture dependency failed")


@dataclass
class Totals:
    tests: int = 0
    passed: int = 0
    failed: int = 0
    errors: int = 0
    skipped: int = 0

    def add(self, outcome: Outcome, count: int = 1) -> None:
        self.tests += count
        if outcome is Outcome.PASSED:
            self.passed += count
        elif outcome is Outcome.FAILED:
            self.failed += count
        elif outcome is Outcome.ERROR:
            self.errors += count
        else:
            self.skipped += count

    @property
    def executed(self) -> int:
        return self.tests - self.skipped


def outcome_of(case: _Element) -> tuple[Outcome, _Element | None]:
    """The case's outcome, and the child that decides it."""
    worst, rank = None, 0
    for child in case:
        if (child_rank := _RANK.get(child.tag, 0)) > rank:  # type: ignore[arg-type]
            worst, rank = child, child_rank
    if worst is not None:
        if rank == 1 and case.get("status") == "notrun" and worst.get("message", "").startswith(_CTEST_FAULTS):
            return Outcome.ERROR, worst
        return OUTCOME_TAGS[str(worst.tag)], worst
    if case.get("status") in ("disabled", "notrun") or case.get("result") in ("suppressed", "skipped"):
        return Outcome.SKIPPED, None
    # pytest leaves a nameless case for the test that was running when the run was cut short.
    return Outcome.ERROR if case.get("name") is None else Outcome.PASSED, None


def declared(suite: _Element, attribute: str) -> int:
    text = suite.get(attribute, "").strip()
    return int(text) if text.isascii() and text.isdigit() and len(text) < 19 else 0
