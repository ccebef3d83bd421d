"""Folds results, one at a time, into cell states and findings about tests."""

import bisect
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from opgate.gate.excuses import Excuses
from opgate.gate.tolerances import UsedTolerances
from opgate.gate.verdict import Finding, State, Verdict, advisory, failing
from opgate.junit.counting import Totals
from opgate.model import Cell, Outcome, Result
from opgate.results.manifest import Manifest

MAX_TESTS = 10
"""Listed for each cell."""
MAX_FINDINGS = 2000
"""Listed for each kind. The rest are counted."""
MAX_DETAIL = 2000
_ROUND = re.compile(r"#\d$")


@dataclass
class CellTally:
    tests: dict[State, list[tuple[Manifest | None, str]]] = field(default_factory=dict)
    unwaived: bool = False

    def add(self, state: State, manifest: Manifest | None, test: str) -> None:
        tests = self.tests.setdefault(state, [])
        if test and (len(tests) < MAX_TESTS or test < tests[-1][1]):  # the same ones, however the run was split
            bisect.insort(tests, (manifest, test), key=lambda each: each[1])
            del tests[MAX_TESTS:]

    @property
    def state(self) -> State:
        return next((state for state in State if state in self.tests), State.UNTESTED)

    @property
    def waived(self) -> bool:
        return self.state in (State.FAILED, State.FALLBACK) and not self.unwaived


def _doubts(result: Result, manifest: Manifest | None) -> Iterator[tuple[str, str]]:
    """Why a passing test is worth less than it seems."""
    if "flaky" in result.notes:
        yield "flaky", result.notes["flaky"]
    if "weak" in result.notes:
        yield "weak_check", result.notes["weak"]
    if "survived" in result.notes:
        yield "survives_corruption", f"it still passes with a wrong output from {result.notes['survived']}"
    if manifest and result.entered is not None and all(cell.backend != manifest.backend for cell in result.entered):
        if result.entered:
            yield "cpu_only", f"it never left the CPU: it entered no {manifest.backend} kernel"
        else:
            yield "no_kernel", "it entered no kernel"


class Tally:
    def __init__(self, excuses: Excuses, flaky_fails: bool, command: Callable[[Manifest, str], str]) -> None:
        self.totals, self.tolerances = Totals(), UsedTolerances()
        self.cells: dict[Cell, CellTally] = defaultdict(CellTally)
        self._excuses, self._flaky_fails, self.command = excuses, flaky_fails, command
        self.old_failures: dict[str, set[str]] | None = None
        """The baseline's, by backend, if there is a baseline."""
        self.failures: dict[str, list[str]] = defaultdict(list)
        self._findings: list[Finding] = []
        self._counts: Counter[tuple[str, bool]] = Counter()

    def add(self, result: Result, manifest: Manifest | None = None) -> bool:
        """Take one result of a session, or of a bare report. False if it does not count as a result."""
        if "held" in result.notes and not self._excuses.waiver(result, manifest, held=True):
            return False
        self.totals.add(result.outcome)
        if manifest and result.notes:
            self.tolerances.add(result, manifest.backend)
        if result.failed:
            self._fault(
                State.FAILED,
                result.notes.get("finding", "failure"),
                result.message or "the test failed",
                result,
                manifest,
            )
        elif result.fell_back:
            self._fault(State.FALLBACK, "fallback", f"it passed without entering {result.aim}", result, manifest)
        elif "flaky" in result.notes and self._flaky_fails:
            self._fault(None, "flaky", result.notes["flaky"], result, manifest)
        elif result.outcome is Outcome.PASSED and (result.notes or result.entered is not None):
            for kind, message in _doubts(result, manifest):
                self._add(Finding(kind, False, message, None, manifest.session if manifest else "", result.test))
        if manifest and result.outcome is Outcome.PASSED:
            for cell in result.entered or ():
                if cell.backend == manifest.backend:
                    proven = cell in result.proves and "flaky" not in result.notes
                    self.cells[cell].add(State.PROVEN if proven else State.REACHED, manifest, result.test)
        return True

    def _fault(self, state: State | None, kind: str, message: str, result: Result, manifest: Manifest | None) -> None:
        waiver = self._excuses.waiver(result, manifest)
        if state and manifest and result.aim:
            self.cells[result.aim].add(state, manifest, result.test)
            self.cells[result.aim].unwaived |= waiver is None
        blocking, backend = waiver is None, manifest.backend if manifest else ""
        # A command that went wrong in one way must not excuse its going wrong in another.
        failure = f"{result.test}: {message}" if kind == "exit_status" else result.test
        if state:
            self.failures[backend].append(failure)
        if state and blocking and self.old_failures is not None:
            blocking = _ROUND.sub("", failure) not in self.old_failures.get(backend, ())
            kind = "new_failure" if blocking else "old_failure"
        finding = Finding(
            kind,
            blocking=blocking,
            message=message[:MAX_DETAIL],
            verdict=Verdict.FAIL if blocking else None,
            session=manifest.session if manifest else "",
            test=result.test,
            cell=str(result.aim or ""),
            kernels=None if result.entered is None else tuple(map(str, result.entered)),
            detail=result.detail[-MAX_DETAIL:],
            waiver=waiver.reason if waiver else "",
            reproduce=self.command(manifest, result.test) if manifest else "",
        )
        self._add(finding)

    def _add(self, finding: Finding) -> None:
        self._counts[finding.kind, finding.blocking] += 1
        if self._counts[finding.kind, finding.blocking] <= MAX_FINDINGS:
            self._findings.append(finding)

    def findings(self) -> Iterator[Finding]:
        yield from self._findings
        for (kind, blocking), count in self._counts.items():
            if count > MAX_FINDINGS:
                yield (failing if blocking else advisory)(kind, f"{count - MAX_FINDINGS} more of the kind {kind!r}")
