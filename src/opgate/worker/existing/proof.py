"""Proof by corruption.

A test proves a kernel if it passes, then fails an assertion while that kernel's output is wrong, then passes again.
All three runs are in one process, so a test that only fails out of order or the second time proves nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opgate.model import Cell, Outcome, Result
from opgate.model.protocol import Probe, ProbeFinished, ProbeOutcome, ProbeStarted, ProofPlan
from opgate.worker.channel import Channel
from opgate.worker.existing.phases import Phases


@dataclass
class Prover:
    """Runs passing tests again, with one kernel corrupted at a time."""

    channel: Channel
    framework: str
    rerun: Callable[[str, Cell | None], tuple[Phases, bool]]
    """Runs a test with a kernel corrupted, or none, and says too whether an output was changed."""

    def prove(self, results: Sequence[Result], plan: ProofPlan) -> None:
        """Try the quickest tests first, and stop at a cell's first proof. A test is always tried on its own aim.

        `results` are those of this process.
        """
        passed_here = [result for result in results if result.outcome is Outcome.PASSED]
        passes_here = {result.test: True for result in passed_here}
        unproven = set(plan.wanted)
        for result in sorted([*plan.passed, *passed_here], key=lambda result: (result.aim is None, result.seconds)):
            for cell in result.evidence.entered or ():
                probe = Probe(result.test, cell)
                is_own_aim = cell == result.aim and cell in plan.claimed
                if probe in plan.tried or not (cell in unproven or is_own_aim):
                    continue
                os.ftruncate(2, 0)
                self.channel.send(ProbeStarted(probe, result.seconds))
                if result.test not in passes_here:
                    passes_here[result.test] = self._passes(result.test)
                outcome = self._probe(probe) if passes_here[result.test] else ProbeOutcome.INCONCLUSIVE
                self.channel.send(ProbeFinished(outcome))
                if outcome is ProbeOutcome.PROVEN:
                    unproven.discard(cell)

    def _passes(self, test: str) -> bool:
        phases, _ = self.rerun(test, None)
        return phases.passed()

    def _probe(self, probe: Probe) -> ProbeOutcome:
        phases, changed = self.rerun(probe.test, probe.cell)
        if phases.passed():
            return ProbeOutcome.SURVIVED if changed else ProbeOutcome.INCONCLUSIVE
        if not self._passes(probe.test):
            os._exit(0)  # the wrong value has damaged this process; the controller starts another
        if changed and phases.failed_an_assertion(self.framework):
            return ProbeOutcome.PROVEN
        return ProbeOutcome.INCONCLUSIVE
