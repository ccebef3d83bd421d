"""Proof by corruption.

A test notices a corruption if it passes, then fails an assertion while the kernel's output is wrong, then passes again.
All these runs are in one process, so a test that only fails out of order or the second time proves nothing.
"""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import groupby

from opgate.model import Cell, Result
from opgate.model.proof import Corruption, Output, Proof, Trial
from opgate.model.protocol import Probe, ProbeOutcome, ProbesFinished, ProbeStarted, ProofPlan
from opgate.worker.existing.kernel_listing import cache_kernel_listing
from opgate.worker.existing.phases import Phases
from opgate.worker.process.reporter import Reporter


class Prover:
    """Runs passing tests again, with one output of one kernel corrupted at a time."""

    def __init__(
        self,
        reporter: Reporter,
        framework: str,
        rerun: Callable[[str, Probe | None], tuple[Phases, bool]],
        plan: ProofPlan,
    ) -> None:
        """`rerun` runs a test under a probe, or none, and says too whether an output was changed."""
        self.framework = framework
        self.rerun = rerun
        self._reporter = reporter
        self._plan = plan
        self._results = {result.test: result for result in plan.passed}
        self._proofs: dict[Cell, Proof] = defaultdict(Proof)
        self._missed: set[tuple[Cell, Output, Corruption]] = set()
        """What some test has missed in this process. The file's other tests most likely miss it too."""
        self._has_replayed = False

    def prove(self) -> None:
        """Try the plan's probes, test by test. What one test has noticed, the next is not asked, except on its aim."""
        cache_kernel_listing()
        if self._plan.on_import:
            self._find_own_references()
            return
        for test, probes in groupby(self._plan.probes, key=lambda probe: probe.test):
            if test not in self._results:
                continue
            needed = [probe for probe in probes if self._is_needed(probe)]
            if not needed:
                continue
            likely_miss = self._likely_miss(needed)
            if likely_miss:
                self._try_without_first_pass(likely_miss, needed)
                continue
            self._start(needed[0], self._results[test])
            if self._passes(test) or self._passes_in_order(needed[0]):
                self._try(test, needed)
            else:
                self._finish([(probe, ProbeOutcome.UNCHANGED) for probe in needed])

    def _find_own_references(self) -> None:
        """Report the tests that pass although the output has been wrong since before the file was imported."""
        for probe in self._plan.probes:
            if probe.test in self._results:
                self._start(probe, self._results[probe.test])
                if self._outcome(*self.rerun(probe.test, probe)) is ProbeOutcome.MISSED:
                    self._finish([(probe, ProbeOutcome.MISSED)])

    def _is_needed(self, probe: Probe) -> bool:
        is_own_aim = probe.cell == self._results[probe.test].aim
        return is_own_aim or probe.corruption in self._proofs[probe.cell].unnoticed(probe.output)

    def _likely_miss(self, probes: Sequence[Probe]) -> Probe | None:
        for probe in probes:
            if probe.test not in self._plan.fragile and (probe.cell, probe.output, probe.corruption) in self._missed:
                return probe
        return None

    def _try_without_first_pass(self, likely_miss: Probe, probes: Sequence[Probe]) -> None:
        """Save a run: a test that passes under one probe has shown that it passes in this process."""
        test = likely_miss.test
        self._start(likely_miss, self._results[test])
        phases, changed = self.rerun(test, likely_miss)
        if phases.passed():
            self._finish([(likely_miss, self._outcome(phases, changed))])
            probes = [probe for probe in probes if probe is not likely_miss]
        else:  # with no pass before it, this failure counts for nothing
            self._exit_unless_passes(test)
        self._try(test, probes)

    def _try(self, test: str, probes: Sequence[Probe]) -> None:
        """Run one test's probes. A failure counts only once the test has passed again."""
        outcomes = []
        for probe in probes:
            self._start(probe, self._results[test])
            phases, changed = self.rerun(test, probe)
            outcomes.append((probe, self._outcome(phases, changed)))
            if not phases.passed():
                if probe is not probes[-1] and test not in self._plan.fragile:
                    continue
                self._exit_unless_passes(test)
            self._finish(outcomes)
            outcomes = []

    def _outcome(self, phases: Phases, changed: bool) -> ProbeOutcome:
        if not changed:
            return ProbeOutcome.UNCHANGED
        if phases.passed():
            return ProbeOutcome.MISSED
        if phases.failed_an_assertion(self.framework):
            return ProbeOutcome.NOTICED
        return ProbeOutcome.INCONCLUSIVE

    def _start(self, probe: Probe, result: Result) -> None:
        self._reporter.log.clear()
        self._reporter.channel.send(ProbeStarted(probe, result.seconds))

    def _finish(self, outcomes: list[tuple[Probe, ProbeOutcome]]) -> None:
        self._reporter.channel.send(ProbesFinished(outcomes))
        for probe, outcome in outcomes:
            if outcome is ProbeOutcome.NOTICED:
                self._proofs[probe.cell].add(Trial(probe.cell, probe.output, noticed=(probe.corruption,)))
            elif outcome is ProbeOutcome.MISSED:
                self._missed.add((probe.cell, probe.output, probe.corruption))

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

    def _exit_unless_passes(self, test: str) -> None:
        if not self._passes(test):
            os._exit(0)  # a wrong value has damaged this process; the controller starts another

    def _passes(self, test: str) -> bool:
        phases, _ = self.rerun(test, None)
        return phases.passed()
