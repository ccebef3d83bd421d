"""The controller's side of proof by corruption."""

from collections import Counter
from dataclasses import replace

from opgate.model import Cell, Outcome
from opgate.model.protocol import Probe, ProbeOutcome, ProofPlan
from opgate.run.recorder import JobRecorder

MAX_LOST_PROBES = 25
"""For one file. After that many corrupted runs have cost a process, the rest of its kernels stay `reached`."""


class ProofState:
    """What the corrupted runs of one job have shown, over all of the job's processes."""

    def __init__(self, recorder: JobRecorder, claimed: frozenset[Cell]) -> None:
        self.lost = 0
        """The number of probes that have cost a process."""
        self._recorder = recorder
        self._claimed = claimed
        self._tried: set[Probe] = set()
        self._damaging: Counter[Probe] = Counter()

    def plan(self) -> ProofPlan:
        """Return what the next process has still to prove."""
        if not self._claimed or self.lost >= MAX_LOST_PROBES:
            return ProofPlan()
        passed = []
        for result in self._recorder.results().values():
            if result.outcome is Outcome.PASSED and result.evidence.entered and not result.evidence.flaky:
                passed.append(result)
        wanted = self._claimed - self._recorder.proven()
        return ProofPlan(claimed=self._claimed, wanted=wanted, passed=tuple(passed), tried=frozenset(self._tried))

    def finish(self, probe: Probe, outcome: ProbeOutcome) -> None:
        """Add what a probe showed to its test's evidence."""
        self._tried.add(probe)
        result = self._recorder.result(probe.test)
        evidence = result.evidence
        if outcome is ProbeOutcome.PROVEN and not evidence.flaky:
            evidence = replace(evidence, proves=(*evidence.proves, probe.cell), method="corruption")
        elif outcome is ProbeOutcome.SURVIVED:
            evidence = replace(evidence, survived=(*evidence.survived, probe.cell))
        else:
            return
        self._recorder.record(replace(result, evidence=evidence))

    def lose(self, probe: Probe, process_was_damaged: bool) -> None:
        """Note that a process ended during a probe. Damage may stem from an earlier probe, so it gets two tries."""
        self.lost += 1
        self._damaging[probe] += 1
        if not process_was_damaged or self._damaging[probe] > 1:
            self._tried.add(probe)
