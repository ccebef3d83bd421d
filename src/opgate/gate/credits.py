"""What passing tests earn for the kernels that they entered."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

from opgate.gate.cell_tally import CellTally
from opgate.gate.verdict import State
from opgate.model import Cell, Result
from opgate.model.proof import CORRUPTIONS, Output, Trial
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
        self._repeated: list[tuple[Result, Manifest]] = []
        """The passing results that must wait, because another round of their tests may fail."""
        self._repeated_jobs: dict[str, tuple[str, ...]] = defaultdict(tuple)
        """By session, how the ids begin of the tests that run more than once."""

    def plan(self, manifests: Iterable[Manifest]) -> None:
        """Learn which tests have rounds, before any result. The rounds of one test may be in several shards."""
        for manifest in manifests:
            beginnings = {job.stand_in if job.open else f"{job.suite}::" for job in manifest.jobs if job.round > 1}
            self._repeated_jobs[manifest.spec.session] += ("",) if manifest.spec.repeat > 1 else tuple(beginnings)

    def add_failure(self, result: Result, manifest: Manifest) -> None:
        """Note a test that failed, if only at first. Its other rounds then prove nothing."""
        self._failed.add((manifest.spec.session, result.name))

    def add(self, result: Result, manifest: Manifest) -> None:
        """Credit the kernels that a passing test entered."""
        if result.test.startswith(self._repeated_jobs[manifest.spec.session]):
            self._repeated.append((result, manifest))
        else:
            self._credit(result, manifest, is_flaky=bool(result.evidence.flaky))

    def _credit(self, result: Result, manifest: Manifest, is_flaky: bool) -> None:
        test = result.test
        evidence = result.evidence
        tried = set()
        for trial in evidence.trials:
            tried.add(trial.cell)
            if trial.cell.backend != manifest.spec.backend:
                continue
            if is_flaky:
                self.cells[trial.cell].add_flaky(trial, test, manifest)
            elif evidence.relies_on:
                self._replayed.setdefault((trial, evidence.relies_on), (result, manifest))
            else:
                self.cells[trial.cell].add_trial(trial, result.aim, test, manifest)
        for cell in evidence.entered or ():
            if cell.backend != manifest.spec.backend:
                continue
            # Format 1 and a command's report have no trials, and are taken at their word.
            says_proven = cell in evidence.proves and cell not in tried and not evidence.relies_on
            self.cells[cell].add(State.PROVEN if says_proven and not is_flaky else State.REACHED, test, manifest)
            if says_proven and is_flaky:
                self.cells[cell].add_flaky(Trial(cell, Output(), CORRUPTIONS), test, manifest)
        for cell, kernel in _named(evidence.siblings):
            self.cells[cell].kernels.add(kernel)
        if not is_flaky and not evidence.relies_on:
            for cell, name in _named(evidence.implementations):
                self.cells[cell].entered.add(name)
        for cell in evidence.on_cpu:
            if cell.backend == manifest.spec.backend and cell != result.aim:
                self.cells[cell].add_on_cpu(test, manifest)
        for cell in evidence.composite:
            self.cells[cell].is_composite = True
            if cell == result.aim:
                self.cells[cell].add(State.REACHED, test, manifest)
        self.implementations.update(evidence.implementations)

    def credit_replays(self) -> None:
        """Count the repeated tests, and the replays whose reference is proven by other means. Call this last."""
        for result, manifest in self._repeated:
            self._credit(result, manifest, is_flaky=(manifest.spec.session, result.name) in self._failed)
        proven = {cell for cell, cell_tally in self.cells.items() if cell_tally.is_proven}
        for (trial, relies_on), (result, manifest) in self._replayed.items():
            if trial.cell not in proven and proven.issuperset(relies_on):
                self.cells[trial.cell].add_trial(trial, result.aim, result.test, manifest)
            elif trial.cell == result.aim:
                self.cells[trial.cell].unproven_references.update(set(relies_on) - proven)


@lru_cache(maxsize=4096)
def _named(texts: tuple[str, ...]) -> list[tuple[Cell, str]]:
    """Return the cell and the name in each text such as `cpu/add/fp32@add.Tensor`."""
    parts = [text.rpartition("@") for text in texts]
    return [(Cell.parse(cell), name) for cell, _, name in parts if cell]
