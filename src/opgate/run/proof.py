"""The controller's side of proof by corruption."""

from collections import Counter
from dataclasses import replace

from opgate.model import Cell, Outcome
from opgate.model.protocol import Probe, ProbeFinished, ProbeOutcome, ProbeStarted, ProofPlan
from opgate.run.process import JobProcess
from opgate.run.recorder import JobRecorder

MAX_LOST_PROBES = 25
"""For one file. After that many corrupted runs have cost a process, the rest of its kernels stay `reached`."""


class ProofState:
    """What the corrupted runs of one job have shown, over all of the job's processes."""

    def __init__(self, recorder: JobRecorder, claimed: frozenset[Cell]) -> None:
        self._lost = 0
        """The number of probes that have cost a process."""
        self._recorder = recorder
        self._claimed = claimed
        self._tried: set[Probe] = set()
        self._damaging: Counter[Probe] = Counter()

    def plan(self) -> ProofPlan | None:
        """Return what is still worth trying, if anything is. Marked tests go first, and then the quickest."""
        if not self._claimed or self._lost >= MAX_LOST_PROBES:
            return None
        passed = []
        for result in self._recorder.results().values():
            if result.outcome is Outcome.PASSED and not result.evidence.flaky:
                passed.append(result)

        wanted = self._claimed - self._recorder.proven()
        probes = []
        for result in sorted(passed, key=lambda result: (result.aim is None, result.seconds)):
            for cell in result.evidence.entered or ():
                is_own_aim = cell == result.aim and cell in self._claimed and cell not in result.evidence.proves
                if (cell in wanted or is_own_aim) and Probe(result.test, cell) not in self._tried:
                    probes.append(Probe(result.test, cell))
        return ProofPlan(passed=tuple(passed), probes=tuple(probes)) if probes else None

    def follow(self, process: JobProcess, test_seconds: float) -> bool:
        """Take in what a proving process shows. Return whether another process is worth starting."""
        probe = None
        for event in process.events(test_seconds):
            if isinstance(event, ProbeStarted):
                probe = event.probe
            elif isinstance(event, ProbeFinished) and probe:
                self._finish(probe, event.outcome)
                probe = None
        if probe:  # a corrupted run is never a result, however it ends
            self._lose(probe, process_was_damaged=process.code == 0)
        return probe is not None

    def _finish(self, probe: Probe, outcome: ProbeOutcome) -> None:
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

    def _lose(self, probe: Probe, process_was_damaged: bool) -> None:
        """Note that a process ended during a probe. Damage may stem from an earlier probe, so it gets two tries."""
        self._lost += 1
        self._damaging[probe] += 1
        if not process_was_damaged or self._damaging[probe] > 1:
            self._tried.add(probe)
