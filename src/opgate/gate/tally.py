"""Folds results, one at a time, into cell states and findings about tests. A million results do not fit in memory."""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from opgate.gate.passing import PASSING_RULES
from opgate.gate.reproduce import Reproducer
from opgate.gate.tolerances import UsedTolerances
from opgate.gate.verdict import Finding, State, Verdict, advisory, failing
from opgate.gate.waivers import WaiverLookup
from opgate.junit.counting import Totals
from opgate.model import Cell, FindingKind, Outcome, Result
from opgate.results.manifest import Manifest

MAX_TESTS = 10
"""Listed for each cell."""
MAX_FINDINGS = 2000
"""Listed for each kind. The rest are counted."""
MAX_DETAIL = 2000
_ROUND = re.compile(r"#\d$")


class SessionTest(NamedTuple):
    """A test, and the session that holds it."""

    test: str
    manifest: Manifest


@dataclass
class CellTally:
    """The states that tests have given one cell, each with the first few of its tests."""

    tests: dict[State, list[SessionTest]] = field(default_factory=dict)
    has_unwaived_fault: bool = False

    def add(self, state: State, test: str, manifest: Manifest) -> None:
        """Note that a test gives the cell a state. The tests that are kept do not depend on how the run was split."""
        tests = self.tests.setdefault(state, [])
        if len(tests) < MAX_TESTS or test < tests[-1].test:
            bisect.insort(tests, SessionTest(test, manifest), key=lambda entry: entry.test)
            del tests[MAX_TESTS:]

    def mark(self, state: State) -> None:
        """Note a state that no single test gives the cell."""
        self.tests.setdefault(state, [])

    @property
    def state(self) -> State:
        """Return the first state that applies."""
        for state in State:
            if state in self.tests:
                return state
        return State.UNTESTED

    @property
    def waived(self) -> bool:
        """Return whether the cell fails or falls back, and a waiver covers each test that does so."""
        return self.state in (State.FAILED, State.FALLBACK) and not self.has_unwaived_fault


class Tally:
    """What the results that have been read add up to."""

    def __init__(
        self,
        waivers: WaiverLookup,
        reproducer: Reproducer,
        flaky_fails: bool,
        old_failures: Mapping[str, set[str]] | None,
    ) -> None:
        """`old_failures` are the baseline's, by backend, if there is a baseline."""
        self.totals = Totals()
        self.tolerances = UsedTolerances()
        self.cells: dict[Cell, CellTally] = defaultdict(CellTally)
        self.failures: dict[str, list[str]] = defaultdict(list)
        self.reproducer = reproducer
        self._waivers = waivers
        self._flaky_fails = flaky_fails
        self._old_failures = old_failures
        self._findings: list[Finding] = []
        self._counts: Counter[tuple[FindingKind, bool]] = Counter()

    def add(self, result: Result, manifest: Manifest | None = None) -> bool:
        """Take one result of a session, or of another tool's report. Return whether it counts as a result."""
        if result.skipped_by_waiver and not self._waivers.for_result(result, manifest):
            return False
        self.totals.add(result.outcome)
        if result.failed:
            kind = FindingKind.EXIT_STATUS if result.is_exit_status else FindingKind.FAILURE
            self._add_fault(kind, State.FAILED, result.message or "the test failed", result, manifest)
        elif result.fell_back:
            message = f"it passed without entering {result.aim}"
            self._add_fault(FindingKind.FALLBACK, State.FALLBACK, message, result, manifest)
        elif result.evidence.flaky and self._flaky_fails:
            self._add_fault(FindingKind.FLAKY, None, result.evidence.flaky, result, manifest)
        elif result.outcome is Outcome.PASSED:
            self._apply_passing_rules(result, manifest)
        if manifest:
            self.tolerances.add(result, manifest.spec.backend)
            if result.outcome is Outcome.PASSED:
                self._credit_kernels(result, manifest)
        return True

    def findings(self) -> Iterator[Finding]:
        """Yield the findings about tests, and the number that were not listed of each kind."""
        yield from self._findings
        for (kind, blocking), count in self._counts.items():
            if count > MAX_FINDINGS:
                message = f"{count - MAX_FINDINGS} more of the kind '{kind}'"
                yield failing(kind, message) if blocking else advisory(kind, message)

    def _apply_passing_rules(self, result: Result, manifest: Manifest | None) -> None:
        backend = manifest.spec.backend if manifest else ""
        for kind, rule in PASSING_RULES:
            message = rule(result, backend)
            if message:
                session = manifest.spec.session if manifest else ""
                self._add_finding(Finding(kind, False, message, session=session, test=result.test))

    def _credit_kernels(self, result: Result, manifest: Manifest) -> None:
        evidence = result.evidence
        for cell in evidence.entered or ():
            if cell.backend == manifest.spec.backend:
                is_proven = cell in evidence.proves and not evidence.flaky
                self.cells[cell].add(State.PROVEN if is_proven else State.REACHED, result.test, manifest)

    def _add_fault(
        self, kind: FindingKind, state: State | None, message: str, result: Result, manifest: Manifest | None
    ) -> None:
        """Take a test that blocks unless a waiver or the baseline excuses it. A flaky test gives its cell no state."""
        waiver = self._waivers.for_result(result, manifest)
        blocking = waiver is None
        if state and manifest and result.aim:
            self.cells[result.aim].add(state, result.test, manifest)
            self.cells[result.aim].has_unwaived_fault |= blocking
        if state:
            backend = manifest.spec.backend if manifest else ""
            # A command that went wrong in one way must not excuse its going wrong in another.
            key = f"{result.test}: {message}" if result.is_exit_status else result.test
            self.failures[backend].append(key)
            if blocking and self._old_failures is not None:
                blocking = _ROUND.sub("", key) not in self._old_failures.get(backend, ())
                kind = FindingKind.NEW_FAILURE if blocking else FindingKind.OLD_FAILURE
        entered = result.evidence.entered
        finding = Finding(
            kind,
            blocking=blocking,
            message=message[:MAX_DETAIL],
            verdict=Verdict.FAIL if blocking else None,
            session=manifest.spec.session if manifest else "",
            test=result.test,
            cell=str(result.aim or ""),
            kernels=None if entered is None else tuple(map(str, entered)),
            detail=result.detail[-MAX_DETAIL:],
            waiver=waiver.reason if waiver else "",
            reproduce=self.reproducer.command(manifest, result.test) if manifest else "",
            failure=result.fault,
            card=result.card,
        )
        self._add_finding(finding)

    def _add_finding(self, finding: Finding) -> None:
        self._counts[finding.kind, finding.blocking] += 1
        if self._counts[finding.kind, finding.blocking] <= MAX_FINDINGS:
            self._findings.append(finding)
