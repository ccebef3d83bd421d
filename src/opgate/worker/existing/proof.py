"""Proof by corruption.

A test proves a kernel if it passes, then fails an assertion while that kernel's output is wrong, then passes again.
All three runs are in one process, so a test that only fails out of order or the second time proves nothing.
"""

from __future__ import annotations

import os
from collections.abc import Callable

from opgate.model import Cell, Result
from opgate.model.protocol import Probe, ProbeFinished, ProbeOutcome, ProbeStarted, ProofPlan
from opgate.worker.existing.phases import Phases
from opgate.worker.reporter import Reporter


class Prover:
    """Runs passing tests again, with one kernel corrupted at a time."""

    def __init__(
        self,
        reporter: Reporter,
        framework: str,
        rerun: Callable[[str, Cell | None], tuple[Phases, bool]],
        plan: ProofPlan,
    ) -> None:
        """`rerun` runs a test with a kernel corrupted, or none, and says too whether an output was changed."""
        self.framework = framework
        self.rerun = rerun
        self._reporter = reporter
        self._plan = plan
        self._results = {result.test: result for result in plan.passed}
        self._passes_here: dict[str, bool] = {}
        self._has_replayed = False

    def prove(self) -> None:
        """Try the plan's probes, and stop at a cell's first proof. A test is always tried on its own aim."""
        proven: set[Cell] = set()
        for probe in self._plan.probes:
            result = self._results.get(probe.test)
            if result is None or (probe.cell in proven and probe.cell != result.aim):
                continue
            self._start(probe, result)
            if probe.test not in self._passes_here:
                self._passes_here[probe.test] = self._passes(probe.test) or self._passes_in_order(probe)
            outcome = self._probe(probe) if self._passes_here[probe.test] else ProbeOutcome.INCONCLUSIVE
            self._reporter.channel.send(ProbeFinished(outcome))
            if outcome is ProbeOutcome.PROVEN:
                proven.add(probe.cell)

    def _start(self, probe: Probe, result: Result) -> None:
        self._reporter.log.clear()
        self._reporter.channel.send(ProbeStarted(probe, result.seconds))

    def _passes_in_order(self, probe: Probe) -> bool:
        """Return whether a test passes once the file's other tests have run. It may need what they leave behind."""
        if self._has_replayed:
            return False
        self._has_replayed = True
        for result in self._plan.passed:
            self._start(probe, result)
            self.rerun(result.test, None)
        self._start(probe, self._results[probe.test])
        return self._passes(probe.test)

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
