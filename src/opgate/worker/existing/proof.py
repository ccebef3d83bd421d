"""Proof by corruption.

A test proves a kernel if it passes, then fails an assertion while that kernel's output is wrong, then passes again.
All three runs are in one process, so a test that only fails out of order or the second time proves nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from opgate.model import Cell
from opgate.worker.channel import Channel
from opgate.worker.existing.phases import Phases


@dataclass(frozen=True)
class Candidate:
    """A test that passed."""

    seconds: float
    aim: Cell | None
    entered: Collection[Cell]
    passed_here: bool


@dataclass
class Prover:
    channel: Channel
    framework: str
    rerun: Callable[[str, Cell | None], tuple[Phases, bool]]
    """Runs a test with a kernel corrupted, or none, and says too whether an output was changed."""

    def prove(
        self,
        candidates: Mapping[str, Candidate],
        wanted: Collection[Cell],
        claimed: Collection[Cell],
        tried: Collection[tuple[str, Cell]],
    ) -> None:
        """Try the quickest tests first, and stop at a cell's first proof. A test is always tried on its own aim."""
        unproven = set(wanted)
        repeatable = {test: True for test, each in candidates.items() if each.passed_here}
        for test, each in sorted(candidates.items(), key=lambda pair: (pair[1].aim is None, pair[1].seconds)):
            for cell in each.entered:
                if (test, cell) in tried or not (cell in unproven or (cell == each.aim and cell in claimed)):
                    continue
                os.ftruncate(2, 0)
                self.channel.send("probing", test=test, cell=cell, seconds=each.seconds)
                if test not in repeatable:
                    repeatable[test] = self.rerun(test, None)[0].passed()
                finding = self._probe(test, cell) if repeatable[test] else "inconclusive"
                self.channel.send("probed", finding=finding)
                if finding == "proven":
                    unproven.discard(cell)

    def _probe(self, test: str, cell: Cell) -> str:
        phases, changed = self.rerun(test, cell)
        if phases.passed():
            return "survived" if changed else "inconclusive"
        if not self.rerun(test, None)[0].passed():
            os._exit(0)  # the wrong value has damaged this process; the controller starts another
        return "proven" if changed and phases.failed_an_assertion(self.framework) else "inconclusive"
