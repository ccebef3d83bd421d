"""The controller's side of proof by corruption."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgate.model import Cell, Evidence, Failure, FailureKind, Outcome, Result
from opgate.model.proof import CORRUPTIONS, Corruption, Output, Trial, cells_proven_by
from opgate.model.protocol import KernelsWrote, Probe, ProbeOutcome, ProbesFinished, ProbeStarted, ProofPlan
from opgate.model.stray_writes import StrayWrite
from opgate.run.jobs.recorder import JobRecorder
from opgate.run.workers.process import JobProcess

MAX_LOST_PROBES = 25
"""For one file. After that many corrupted runs have cost a process, the rest of its kernels stay `reached`."""


class ProofState:
    """What the corrupted runs of one job have shown, over all of the job's processes."""

    def __init__(self, recorder: JobRecorder, claimed: frozenset[Cell], corruptions: Sequence[Corruption]) -> None:
        """`corruptions` are those that the witness knows: all, or none."""
        self._lost = 0
        """The number of probes that have cost a process."""
        self._recorder = recorder
        self._claimed = claimed if corruptions else frozenset()
        self._tried: set[Probe] = set()
        self._fragile: set[str] = set()
        self._has_tried_all = False
        self._imports_tried: set[Probe] = set()
        self._is_trying_import = False

    def plan(self) -> ProofPlan | None:
        """Return what is still worth trying, if anything is. Marked tests go first, and then the quickest."""
        if not self._claimed:
            return None
        passed = tuple(result for result in self._recorder.results().values() if result.outcome is Outcome.PASSED)
        probes: list[Probe] = []
        if not self._has_tried_all and self._lost < MAX_LOST_PROBES:
            # A flaky test proves nothing. It is tried last, to tell a proof that a flake cost from a weakened one.
            for result in sorted(passed, key=lambda each: (bool(each.evidence.flaky), each.aim is None, each.seconds)):
                probes += [probe for probe in self._probes_of(result) if probe not in self._tried]
        self._is_trying_import = not probes
        probes = probes or self._probes_from_import(passed)
        if not probes:
            return None
        on_import = probes[0] if self._is_trying_import else None
        return ProofPlan(passed=passed, probes=tuple(probes), fragile=frozenset(self._fragile), on_import=on_import)

    def follow(self, process: JobProcess, test_seconds: float) -> bool:
        """Take in what a proving process shows. Return whether another process may be worth starting."""
        probe = None
        has_failed_a_test = False
        for event in process.events(test_seconds):
            if isinstance(event, ProbeStarted):
                probe = event.probe
            elif isinstance(event, ProbesFinished):
                self._finish(event.outcomes)
                self._has_tried_all = False  # after an import's probe, other tests are asked again
                probe = None
            elif isinstance(event, KernelsWrote):
                self._recorder.record(_failed_by(self._recorder.result(event.test), event.writes))
                has_failed_a_test = True
        if self._is_trying_import or has_failed_a_test:
            return True
        self._has_tried_all = probe is None
        if probe:  # a corrupted run is never a result, however it ends
            self._lose(probe, process_was_damaged=process.code == 0)
        return probe is not None or any(result.evidence.shared for result in self._recorder.results().values())

    def _probes_from_import(self, passed: Sequence[Result]) -> list[Probe]:
        """Return the probes of one output that tests have noticed, and whose kernel had run before them too.

        That earlier run may have given the tests their reference.
        """
        by_output: dict[tuple[Cell, Output], list[Probe]] = defaultdict(list)
        for result in passed:
            for trial in result.evidence.trials:
                if trial.cell in result.evidence.shared and Corruption.SCALED in trial.noticed:
                    probe = Probe(result.test, trial.cell, trial.output, Corruption.SCALED)
                    if probe not in self._imports_tried:
                        by_output[trial.cell, trial.output].append(probe)
        probes = next(iter(by_output.values()), [])
        self._imports_tried.update(probes)
        return probes

    def _probes_of(self, result: Result) -> Iterator[Probe]:
        """Yield the probes that the suite still needs of a test. On its own aim, a test is tried in any case."""
        for cell in result.evidence.entered or ():
            if cell not in self._claimed:
                continue
            is_own_aim = cell == result.aim and cell not in result.evidence.proves
            outputs = [trial.output for trial in result.evidence.trials if trial.cell == cell]
            for output in outputs or [Output()]:
                for corruption in CORRUPTIONS if is_own_aim else self._recorder.proof(cell).unnoticed(output):
                    yield Probe(result.test, cell, output, corruption)

    def _finish(self, outcomes: Sequence[tuple[Probe, ProbeOutcome]]) -> None:
        """Add what some probes of one test showed to that test's evidence."""
        result = self._recorder.result(outcomes[0][0].test)
        evidence = result.evidence
        for probe, outcome in outcomes:
            self._tried.add(probe)
            evidence = _with_trial(evidence, probe, outcome, result.aim)
        self._recorder.record(replace(result, evidence=evidence))

    def _lose(self, probe: Probe, process_was_damaged: bool) -> None:
        """Note that a process ended during a probe. Damage may stem from an earlier probe, so it gets two tries."""
        self._lost += 1
        if process_was_damaged and probe.test not in self._fragile:
            self._fragile.add(probe.test)
        else:
            self._finish([(probe, ProbeOutcome.INCONCLUSIVE)])


def _failed_by(result: Result, writes: Sequence[StrayWrite]) -> Result:
    """Return a passed test as a failure of the kernels that wrote. A test with no aim gets the first of them."""
    cells = list(dict.fromkeys(write.cell for write in writes))
    aim = result.aim or cells[0]
    evidence = replace(result.evidence, proves=(), culprits=() if aim in cells else tuple(cells))
    return replace(
        result,
        outcome=Outcome.FAILED,
        message="\n".join([*map(str, writes), "the test itself passes; the witness saw this when the test ran again"]),
        failure=Failure.combined(Failure(FailureKind.MISMATCH, write.signature) for write in writes),
        aim=aim,
        evidence=evidence,
    )


def _with_trial(evidence: Evidence, probe: Probe, outcome: ProbeOutcome, aim: Cell | None) -> Evidence:
    """Return evidence with the outcome of one more probe."""
    by_output = {(trial.cell, trial.output): trial for trial in evidence.trials}
    if outcome is ProbeOutcome.UNCHANGED and (probe.cell, probe.output) not in by_output:
        return evidence  # `Output()` was only presumed, and a trial of it would keep the cell open for ever
    trial = by_output.get((probe.cell, probe.output), Trial(probe.cell, probe.output))
    if outcome is ProbeOutcome.NOTICED:
        trial = trial._replace(noticed=(*trial.noticed, probe.corruption))
    elif outcome is ProbeOutcome.MISSED:
        noticed = tuple(each for each in trial.noticed if each is not probe.corruption)  # an import's probe overrules
        trial = trial._replace(noticed=noticed, missed=(*trial.missed, probe.corruption))
    else:
        trial = trial._replace(inconclusive=(*trial.inconclusive, probe.corruption))
    by_output[probe.cell, probe.output] = trial

    trials = tuple(by_output.values())
    of_aim = [trial for trial in trials if trial.cell == aim]
    is_blind = any(trial.missed for trial in of_aim) and not any(trial.noticed for trial in of_aim)
    survived = (aim,) if aim and is_blind else ()
    proves = () if evidence.flaky else cells_proven_by(trials)
    return replace(evidence, trials=trials, proves=proves, survived=survived, method="corruption")
