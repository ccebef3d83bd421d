"""Which tests ended in which way: what a run is compared with, once it serves as a baseline."""

from collections import defaultdict

from opgate.model import Cell, Failure, Outcome, Result, job
from opgate.model.cause import cause_of
from opgate.model.error_size import rounded_down
from opgate.results.packed import PackedIds

FOREIGN = ""
"""The session of the tests in other tools' reports."""

_BEFORE_SUITE = "\t"


def foreign_key(test: str, suite: str) -> str:
    """Return the key of another tool's test. Two suites may each have a test of that id."""
    return f"{test}{_BEFORE_SUITE}{suite}" if suite else test


def split_key(key: str) -> tuple[str, str]:
    """Return the id in a key, and the suite if the test is another tool's."""
    test, _, suite = key.partition(_BEFORE_SUITE)
    return test, suite


def key_of(result: Result, session: str) -> str:
    """Return what a test is known by in `passed` and `signatures`. It is the same in all rounds."""
    return foreign_key(result.name, result.suite) if session == FOREIGN else result.name


def without_round(test: str, session: str) -> str:
    """Return the id in the first round of a test in a gate.json of format 1 or 2, which do not tell a round apart."""
    return test if session == FOREIGN else job.without_round(test)


class Outcomes:
    """The tests of one run, by session."""

    def __init__(self) -> None:
        self.passed: dict[str, PackedIds] = defaultdict(PackedIds)
        self.skipped: dict[str, PackedIds] = defaultdict(PackedIds)
        self.signatures: dict[str, dict[str, list[str]]] = defaultdict(dict)
        """The failures of each test. Of a result of format 1, only the kind is known."""
        self.errors: dict[str, dict[str, dict[str, float]]] = defaultdict(dict)
        self.causes: dict[str, dict[str, list[str]]] = defaultdict(dict)
        self.failed_in: dict[str, list[str]] = defaultdict(list)
        self.kept_back: set[Cell] = set()
        """The cells of the tests that a waiver keeps from running."""

    def add(self, result: Result, session: str, report: str = "") -> None:
        """Take one result of a session, or of another tool's `report`."""
        key = key_of(result, session)
        failure = result.fault
        if failure:
            self._add_failure(result, failure, session, key)
            if report:
                self.failed_in[key].append(report)
        elif result.outcome is Outcome.SKIPPED:
            self.skipped[session].add(key)
            if result.skipped_by_waiver and result.aim:
                self.kept_back.add(result.aim)
        else:
            self.passed[session].add(key)

    def _add_failure(self, result: Result, failure: Failure, session: str, key: str) -> None:
        is_guess = session != FOREIGN and result.lacks_signature
        self.signatures[session].setdefault(key, []).append(failure.kind.value if is_guess else str(failure))
        cause = cause_of(result)
        if cause:
            self.causes[session].setdefault(key, []).append(cause)
        for part in failure.parts():
            size = result.error_size(part)
            if size:
                sizes = self.errors[session].setdefault(key, {})
                sizes[part.signature] = max(rounded_down(size), sizes.get(part.signature, 0))
