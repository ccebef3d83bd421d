"""What passing tests earn for the kernels that they entered."""

from collections import defaultdict

from opgate.gate.cell_tally import CellTally
from opgate.gate.verdict import State
from opgate.model import Cell, Result
from opgate.model.job import without_round
from opgate.model.proof import Trial
from opgate.results.manifest import Manifest


class KernelCredits:
    """The tally of each cell."""

    def __init__(self) -> None:
        self.cells: dict[Cell, CellTally] = defaultdict(CellTally)
        self.implementations: set[str] = set()
        """Those that a passing test entered, each as `CELL@NAME`."""
        self._replayed: dict[tuple[Trial, tuple[Cell, ...]], tuple[Result, Manifest]] = {}
        """The trials that rest on a reference of their own backend, with that reference and their first test."""
        self._failed: set[tuple[str, str]] = set()
        """The session and the id, less the round, of each test that failed in some round."""

    def add_failure(self, result: Result, manifest: Manifest) -> None:
        """Note a test that failed, if only at first. Its other rounds then prove nothing."""
        self._failed.add((manifest.spec.session, without_round(result.test)))

    def add(self, result: Result, tests: list[str], manifest: Manifest) -> None:
        """Credit the kernels that some passing tests entered. The tests are in order, and `result` stands for each."""
        evidence = result.evidence
        tried = set()
        for trial in evidence.trials:
            tried.add(trial.cell)
            if trial.cell.backend != manifest.spec.backend or evidence.flaky:
                continue
            if evidence.relies_on:
                self._replayed.setdefault((trial, evidence.relies_on), (result, manifest))
            else:
                self.cells[trial.cell].add_trial(trial, result.aim, tests, manifest)
        for cell in evidence.entered or ():
            if cell.backend == manifest.spec.backend:
                # Format 1, a command's report and a witness that knows only zeros have no trials.
                is_proven = cell in evidence.proves and cell not in tried and not (evidence.flaky or evidence.relies_on)
                self.cells[cell].add(State.PROVEN if is_proven else State.REACHED, tests, manifest)
        for cell in evidence.on_cpu:
            if cell.backend == manifest.spec.backend and cell != result.aim:
                self.cells[cell].add_on_cpu(tests, manifest)
        for cell in evidence.composite:
            self.cells[cell].is_composite = True
            if cell == result.aim:
                self.cells[cell].add(State.REACHED, tests, manifest)
        self.implementations.update(evidence.implementations)

    def credit_replays(self) -> None:
        """Count the trials of the replays whose reference is proven by other means. Call this after the last result."""
        proven = {cell for cell, cell_tally in self.cells.items() if cell_tally.is_proven}
        for (trial, relies_on), (result, manifest) in self._replayed.items():
            if trial.cell not in proven and proven.issuperset(relies_on):
                self.cells[trial.cell].add_trial(trial, result.aim, [result.test], manifest)
            elif trial.cell == result.aim:
                self.cells[trial.cell].unproven_references.update(set(relies_on) - proven)
