"""Runs a case: the reference, the call, each check, and then the proof."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial

from opgate.engine.blame import Blamer
from opgate.engine.call import Call
from opgate.engine.case import Case, Check, Mismatch, Run
from opgate.engine.checks import LAYOUTS, REPEATS
from opgate.engine.delegation import Delegation
from opgate.engine.errors import NoReferenceError, NoSuchFormError, NoSuchOpError, SkipCaseError
from opgate.engine.mode import Mode, Observable, Observation
from opgate.engine.proof import CaseProver, trials_of_function
from opgate.engine.reference import Reference
from opgate.engine.results import mismatched, of_compiled_form, raised, raised_in_function, unchecked, with_sightings
from opgate.engine.witness import Route, Sighting, Witness, cells_by, of_function
from opgate.model import Cell, Evidence, Outcome, Result
from opgate.model.check_verdicts import CheckVerdicts
from opgate.model.proof import Corruption, Trial
from opgate.model.secrets import redact


class Bench:
    """What the cases of one job share: the witness, the proof so far, and the runs of the latest call."""

    def __init__(self, witness: Witness | None = None, blamer: Blamer | None = None) -> None:
        self.blamer = blamer
        self.prover = CaseProver(witness) if witness else None
        self._function: Cell | None = None
        """The cell of the running case, if its kernel is a plain function."""
        self.seen: set[Sighting] = set()
        """What the witness has seen of the running case."""
        self.witness = witness
        self._call: Call | None = None
        self._observations: dict[str, Observation] = {}

    def begin(self, case: Case) -> None:
        """Forget the last case. A case that compares modes reuses the runs of each mode's own case."""
        self.seen = set()
        if case.call is not self._call:
            self._observations.clear()
        self._call = case.call
        self._function = case.target if case.call.is_function else None
        if self._function and self.witness:
            self.witness.leave_room()

    def observe(self, call: Call, mode: Mode) -> Observation:
        """Return what a call shows in a mode."""
        if mode.name not in self._observations:
            self.look()
            try:
                observation = mode.prepare(call).invoke()
            finally:
                sightings = self.look()
                self.seen |= sightings
            self._observations[mode.name] = replace(observation, sightings=sightings)
        self.seen.update(self._observations[mode.name].sightings)
        return self._observations[mode.name]

    def look(self) -> set[Sighting]:
        """Return what the witness has seen since the last look."""
        seen = self.witness.look() if self.witness else set()
        return of_function(self._function, seen) if self._function else seen


def run_case(case: Case, bench: Bench, on_start: Callable[[Evidence], None] | None = None) -> Result:
    """Return the result of a case. `on_start` is called once the reference is there, before the kernel runs."""
    if case.skip:
        return Result(case.id, Outcome.SKIPPED, message=case.skip, aim=case.target)
    if case.mode.is_compiled:
        return of_compiled_form(_run_case(case, Bench(), on_start))
    return _run_case(case, bench, on_start)


def _run_case(case: Case, bench: Bench, on_start: Callable[[Evidence], None] | None) -> Result:
    bench.begin(case)
    delegation = Delegation()
    if case.call.is_function:
        case = delegation.noting_calls(case)
    evidence = case.evidence
    trials: Sequence[Trial] = ()
    run = None
    try:
        run = Run(case, case.reference(), partial(bench.observe, case.call), bench.witness)
        evidence = _with_reference(evidence, run.reference)
        if on_start:
            on_start(if_it_crashes(case, evidence))
        checks = checks_for(run)
        if not checks:
            raise SkipCaseError(f"none of its checks can be made in {case.mode.name} mode")
        mismatches = [mismatch for _, mismatch in find_mismatches(run, checks)]
        for check in checks:
            evidence = check.with_measures(run, evidence)
        if case.call.is_function and not mismatches:
            evidence = delegation.follow(case, evidence, bench.witness, bench.seen)
        if mismatches:
            result = mismatched(case.id, mismatches)
            if case.follows:
                bench.seen |= bench.look()  # a helper of the check's own runs may be at fault
            if bench.blamer:
                evidence = bench.blamer.for_mismatch(run, mismatches, evidence, bench.seen)
        elif run.reference.unchecked:
            return unchecked(case, run.reference.unchecked)
        else:
            result = Result(case.id, Outcome.PASSED)
            trials = _trials(run, bench)
            evidence = replace(evidence, weak=evidence.weak or _why_weak(run, trials))
    except NoReferenceError as error:
        return unchecked(case, str(error))
    except NoSuchFormError:
        return _lacks_form(case, evidence, bench)
    except SkipCaseError as error:
        result = Result(case.id, Outcome.SKIPPED, message=str(error))
        if case.call.is_function:
            evidence = replace(evidence, refused=redact(str(error)))
    except Exception as error:
        result = raised_in_function(case.id, error) if case.call.is_function else raised(case.id, error)
        if bench.blamer and run and result.failed:
            evidence = bench.blamer.for_error(case, run.reference, evidence, error, bench.seen)
    if case.form and _ran_without_form(case, bench.seen):
        return _lacks_form(case, evidence, bench)
    if run:
        evidence = replace(evidence, verdicts=str(_verdicts(run, result)))
    return _finished(case, result, evidence, bench, trials)


def checks_for(run: Run) -> list[Check]:
    """Return those of a case's checks that apply to it, and that its mode lets be made."""
    observes = run.case.mode.observes
    return [check for check in run.case.checks if all(need in observes for need in check.needs) and check.applies(run)]


def if_it_crashes(case: Case, evidence: Evidence) -> Evidence:
    """Return the evidence that stands if the case never ends."""
    return replace(evidence, verdicts=str(CheckVerdicts(failed=_main_checks(case))))


def _main_checks(case: Case) -> set[str]:
    """Return the checks that a call fails if it gives no result."""
    return {check.name for check in case.checks if check.is_in_every_script or len(case.checks) == 1}


def _verdicts(run: Run, result: Result) -> CheckVerdicts:
    verdicts = run.verdicts
    for check in run.case.checks:
        if any(need not in run.case.mode.observes for need in check.needs) and check.applies(run):
            verdicts.unchecked.add(check.name)
    if Observable.DEVICE not in run.case.mode.observes:  # so no case follows this one
        verdicts.unchecked |= {LAYOUTS.name, REPEATS.name}
    if result.outcome is Outcome.ERROR or "form" in verdicts.failed:  # the other checks had nothing to look at
        verdicts.failed |= _main_checks(run.case)
        verdicts.passed.clear()
    return verdicts


def _made(run: Run, check: Check) -> list[Mismatch]:
    """Make one check, and note how it ended."""
    verdicts = run.verdicts
    try:
        mismatches = list(check.mismatches(run))
    except (SkipCaseError, NoSuchOpError):
        verdicts.unchecked.add(check.name)
        raise
    except Exception:
        verdicts.failed.add(check.name)
        raise
    if mismatches:
        verdicts.failed.add(check.name)
    elif check.is_conclusive(run):
        verdicts.passed.add(check.name)
    else:
        verdicts.unchecked.add(check.name)
    return mismatches


def find_mismatches(run: Run, checks: Iterable[Check]) -> list[tuple[Check, Mismatch]]:
    """Make the checks. Return each mismatch with its check: first one for each wrong output, and then the others."""
    by_output: dict[int, tuple[Check, Mismatch]] = {}
    others: list[tuple[Check, Mismatch]] = []
    for check in checks:
        if check.calls_again and (by_output or others):
            continue
        for mismatch in _made(run, check):
            if mismatch.output is None or mismatch.variant is not None:
                others.append((check, mismatch))
            else:
                by_output.setdefault(mismatch.output, (check, mismatch))
    return [by_output[position] for position in sorted(by_output)] + others


def _with_reference(evidence: Evidence, reference: Reference) -> Evidence:
    model = reference.tolerance
    tolerance = max((model.relative(expected.dtype) for expected in reference.outputs), default=0)
    return replace(evidence, tolerance=tolerance, steps=model.steps, relies_on=reference.relies_on, weak=reference.weak)


def _trials(run: Run, bench: Bench) -> list[Trial]:
    """Return which corruptions of the target's outputs a passing case notices."""
    case = run.case
    calls = [
        call for call in _without_scratch(case, bench.seen) if call.cell == case.target and call.route is Route.NATIVE
    ]
    if not calls or not case.proves:
        return []
    if case.call.is_function:
        return trials_of_function(case.target, run.reference, run.observation.outputs)
    if bench.prover is None:
        return []
    prepared = case.mode.prepare(case.call)
    return bench.prover.trials(
        case.target, calls, run.reference, run.observation.outputs, lambda: prepared.invoke().outputs
    )


def _why_weak(run: Run, trials: Sequence[Trial]) -> str:
    if not any(Corruption.ZEROS in trial.missed for trial in trials):
        return ""
    has_values = any(output.values.size for output in run.observation.outputs)
    return "zeros would pass this check" if has_values and not run.reference.rejects_zeros() else ""


def _without_scratch(case: Case, seen: Collection[Sighting]) -> Collection[Sighting]:
    """Return the sightings without the outputs that the call's traits exempt from proof."""
    scratch = case.call.traits.scratch
    if not scratch or case.call.wanted:
        return seen
    kept = []
    for call in seen:
        if call.cell == case.target and call.outputs:
            call = call._replace(outputs=tuple(output for output in call.outputs if output.position not in scratch))
        kept.append(call)
    return kept


def _ran_without_form(case: Case, seen: Collection[Sighting]) -> bool:
    """Return whether the call shows that the device never registered the form of the op that a case is about."""
    target = case.target
    if target in cells_by(seen, Route.NATIVE, Route.FALLBACK):
        return False
    # A library that overrides stock kernels leaves the forms that it lacks to them.
    ran_stock_kernel = any(
        cell.op == target.op and cell.backend != target.backend for cell in cells_by(seen, Route.NATIVE)
    )
    return ran_stock_kernel or target in cells_by(seen, Route.UNREGISTERED)


def _lacks_form(case: Case, evidence: Evidence, bench: Bench) -> Result:
    message = f"{case.target.backend} has no kernel for the {case.form} form of {case.target.op}"
    result = Result(case.id, Outcome.SKIPPED, message=message)
    return _finished(case, result, replace(evidence, unregistered=case.form, weak=""), bench, ())


def _finished(case: Case, result: Result, evidence: Evidence, bench: Bench, trials: Sequence[Trial]) -> Result:
    if bench.prover or case.call.is_function:
        evidence = with_sightings(evidence, _without_scratch(case, bench.seen), trials, case.target.backend)
    if evidence.relies_on:  # the gate decides whether these trials count
        evidence = replace(evidence, proves=())
    return replace(result, aim=case.target, evidence=evidence)
