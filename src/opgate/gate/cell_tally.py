"""What the tests that have been read say of one cell."""

import bisect
import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from opgate.gate.verdict import Cases, CellChecks, Severity, State
from opgate.model import Cell, Result
from opgate.model.check_verdicts import CheckVerdicts
from opgate.model.input_classes import input_class
from opgate.model.proof import Corruption, Output, Proof, Trial, required_of
from opgate.results.manifest import Manifest

MAX_TESTS = 10
"""Listed for each cell."""
_STATES = list(State)


class SessionTest(NamedTuple):
    """A test, and the session that holds it."""

    test: str
    manifest: Manifest


class Miss(NamedTuple):
    """A test that did not notice a corruption. The least is the best one to tighten."""

    is_aimed_elsewhere: bool
    noticed_nothing: bool
    test: str


@dataclass
class CellTally:
    """The states that tests have given one cell, each with the first few of its tests."""

    tests: dict[State, list[SessionTest]] = field(default_factory=dict)
    has_unwaived_fault: bool = False
    is_composite: bool = False
    cases: Cases = field(default_factory=Cases)
    severity: Severity | None = None
    input_classes: set[str] = field(default_factory=set)
    """Those of the edge cases that failed."""
    unregistered: set[str] = field(default_factory=set)
    """The forms of the op for which the device has no kernel."""
    held_by: set[Cell] = field(default_factory=set)
    unproven_references: set[Cell] = field(default_factory=set)
    kernels: set[str] = field(default_factory=set)
    """Those that the witness named as the siblings of another, each as its overloads with commas between."""
    entered: set[str] = field(default_factory=set)
    """The implementations and overloads that were entered by a test whose trials count."""
    proof: Proof = field(default_factory=Proof)
    accuracies: dict[str, float] = field(default_factory=dict)
    """By test."""
    called: set[str] = field(default_factory=set)
    delegated: int = 0
    _verdicts: set[tuple[str, bool]] = field(default_factory=set)
    """Each distinct text of verdicts, with whether its passes count."""
    _noticing: list[SessionTest] = field(default_factory=list)
    _on_cpu: list[SessionTest] = field(default_factory=list)
    _flaky: list[tuple[SessionTest, Trial]] = field(default_factory=list)
    _misses: dict[tuple[Output, Corruption], Miss] = field(default_factory=dict)

    def add(self, state: State, test: str, manifest: Manifest) -> None:
        """Note that a test gives the cell a state."""
        _keep_first(self.tests.setdefault(state, []), test, manifest)

    def count(self, result: Result) -> None:
        """Count a test that aims at the cell, and was not skipped."""
        self.called.update(result.evidence.called)
        self.delegated += result.evidence.delegated
        if result.fault:
            self.cases.failed += 1
            if result.evidence.edge:
                self.input_classes.add(input_class(result.evidence.sample))
            if self.severity is not Severity.ORDINARY:
                self.severity = Severity.EDGE if result.evidence.edge else Severity.ORDINARY
        else:
            self.cases.passed += 1

    def add_checks(self, result: Result) -> None:
        """Note how the checks of a case ended. A pass says nothing if it was flaky, or if another kernel ran."""
        evidence = result.evidence
        counts = not (result.fell_back or evidence.flaky)
        self._verdicts.add((evidence.verdicts, counts))
        # The gradient of an op that has no kernel for it is made of other ops.
        if evidence.accuracy is not None and counts and result.aim and evidence.gradient_of != result.aim.op:
            self.accuracies[result.name] = max(evidence.accuracy, self.accuracies.get(result.name, 0))

    @property
    def checks(self) -> CellChecks:
        """Return the checks that the cell's cases passed, and those that none could make."""
        total = CheckVerdicts()
        for text, counts in self._verdicts:
            verdicts = CheckVerdicts.parse(text)
            total.failed |= verdicts.failed
            total.unchecked |= verdicts.unchecked
            if counts:
                total.passed |= verdicts.passed
        return CellChecks(sorted(total.passed - total.failed), sorted(total.unchecked - total.passed - total.failed))

    def add_trial(self, trial: Trial, aim: Cell | None, test: str, manifest: Manifest) -> None:
        """Note what a passing test showed of one output."""
        self.proof.add(trial, required_of(trial, manifest.platform.corruptions))
        if trial.noticed:
            _keep_first(self._noticing, test, manifest)
        for corruption in trial.missed:
            miss = Miss(aim != trial.cell, not trial.noticed, test)
            key = (trial.output, corruption)
            self._misses[key] = min(miss, self._misses.get(key, miss))

    def add_flaky(self, trial: Trial, test: str, manifest: Manifest) -> None:
        """Note what a flaky test showed of one output. That proves nothing."""
        self._flaky.append((SessionTest(test, manifest), trial))

    def add_on_cpu(self, test: str, manifest: Manifest) -> None:
        """Note that the CPU did the cell's work for a test that was not aimed at it."""
        _keep_first(self._on_cpu, test, manifest)

    def mark(self, state: State) -> None:
        """Note a state that no single test gives the cell."""
        self.tests.setdefault(state, [])

    def conclude(self) -> None:
        """Note the states that only all results together can give."""
        if State.REACHED in self.tests and self._has_proof:
            for test, manifest in self._noticing:
                self.add(State.PROVEN, test, manifest)
        if self._on_cpu and self.state is State.UNTESTED:
            self.tests[State.FALLBACK] = self._on_cpu
            self.has_unwaived_fault = True

    @property
    def state(self) -> State:
        """Return the first state that applies."""
        return min(self.tests, key=_STATES.index, default=State.UNTESTED)

    @property
    def is_proven(self) -> bool:
        """Return whether the results so far prove the cell."""
        return self.state is State.PROVEN or (self.state is State.REACHED and self._has_proof)

    @property
    def _has_proof(self) -> bool:
        return self.proof.is_complete and not self.unentered

    @property
    def unentered(self) -> list[str]:
        """Return the overloads or implementations that nothing entered, and that share no kernel with one that ran.

        An overload that ran only within another of the same cell is proven with that one.
        """
        entered = self.entered | self.proof.implementations.keys()
        names = set()
        for kernel in self.kernels:
            if entered.isdisjoint(kernel.split(",")):
                names.update(kernel.split(","))
        return sorted(names)

    @property
    def flaky_provers(self) -> list[str]:
        """Return the first few flaky tests with which the cell would be proven, if there are such tests."""
        if not self._flaky:
            return []
        hoped = CellTally(kernels=self.kernels, entered=self.entered, proof=copy.deepcopy(self.proof))
        for entry, trial in self._flaky:
            hoped.add_trial(trial, None, entry.test, entry.manifest)
        return [entry.test for entry in hoped._noticing] if hoped._has_proof else []

    @property
    def waived(self) -> bool:
        """Return whether the cell fails or falls back, and a waiver covers each test that does so."""
        return self.state in (State.FAILED, State.FALLBACK) and not self.has_unwaived_fault

    @property
    def test_to_tighten(self) -> str:
        """Return a test that passes with a corruption that no other test notices, if there is one."""
        misses = []
        for (output, corruption), miss in self._misses.items():
            if corruption in self.proof.unnoticed(output):
                misses.append(miss)
        return min(misses).test if misses else ""


def _keep_first(kept: list[SessionTest], test: str, manifest: Manifest) -> None:
    """Add a test to a short sorted list. The tests that are kept do not depend on how the run was split."""
    if len(kept) >= MAX_TESTS and test >= kept[-1].test:
        return
    position = bisect.bisect_left(kept, (test,))
    if position == len(kept) or kept[position].test != test:
        kept.insert(position, SessionTest(test, manifest))
        del kept[MAX_TESTS:]
