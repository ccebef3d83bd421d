"""Runs catalog tests under the witness."""

import time
from dataclasses import replace
from functools import cached_property, partial

from opgate.catalog import Tensor
from opgate.catalog.checks import check_of
from opgate.catalog.compare import Check, Mismatch
from opgate.engine import script
from opgate.engine.proof import CaseProver
from opgate.engine.results import explained, mismatched, raised, with_sightings
from opgate.engine.witness import Route, Sighting, Witness, cells_by
from opgate.model import DType, Evidence, Failure, Outcome, Result, UsageError, protocol
from opgate.model.proof import Corruption, Trial
from opgate.worker.cases.catalog import CatalogTest, list_tests
from opgate.worker.cases.rehearsal import Widened, narrowed
from opgate.worker.process.reporter import Reporter
from opgate.worker.runner import NoSuchFormError, Runner
from opgate.worker.script_ending import ending


class CatalogJob:
    """The tests of one op that a request names."""

    def __init__(self, runner: Runner, witness: Witness | None, request: protocol.RunCases) -> None:
        self._runner = runner
        self._witness = witness
        self._request = request
        self._rehearse = request.cases.rehearse
        self._prover = CaseProver(witness) if witness else None
        self._seen: set[Sighting] = set()
        """The calls that the running test has made."""
        self._runs: dict[tuple[str, bool, str], tuple[list[Tensor], set[Sighting]]] = {}
        """What each sample gave and entered in each mode, so that a parity test need not run the modes again."""

    def run(self, reporter: Reporter) -> None:
        """Run each test, and send its result."""
        for test in self._tests():
            reporter.start(test.id, _known_evidence(test))
            result = self._request.do_not_run.skip(test.id, test.aim) or self.result_of(test)
            if result.outcome is Outcome.ERROR:
                result = explained(result, reporter.log, self._witness)
            reporter.finish(result)

    def only_test(self) -> CatalogTest:
        """Return the one test that was asked for."""
        for test in self._tests():
            return test
        raise UsageError("the catalog has changed since the run; run the session again")

    def script(self, test: CatalogTest, failure: Failure) -> str:
        """Return a test as a stand-alone script."""
        try:
            body = self._runner.script(test.case, test.modes[-1], test.gradient)
        except TypeError as error:
            fix = "a script can hold only calls, operators and indexing"
            raise UsageError(f"the binding of {test.case.op.name} cannot be written out ({error}); {fix}") from None
        if not body:
            raise UsageError("this runner cannot write a case out")
        return script.with_imports(body + ending(self._check(test), failure))

    def _tests(self) -> list[CatalogTest]:
        wanted = set(self._request.tests)
        return [test for test in list_tests(self._runner, self._request.cases, self._request.op) if test.id in wanted]

    def result_of(self, test: CatalogTest) -> Result:
        """Run one test."""
        reason = self._reason_to_skip(test)
        if reason:
            return Result(test.id, Outcome.SKIPPED, message=reason, aim=test.aim)
        started = time.perf_counter()
        self._seen = set()
        evidence = _known_evidence(test)
        if test.aim.op in self._request.tolerances:
            evidence = replace(evidence, tolerance_reason=self._request.tolerances[test.aim.op].reason)
        try:
            check = self._check(test)
            tolerance = max((check.relative(output.dtype) for output in check.expected), default=0)
            evidence = replace(evidence, tolerance=tolerance, steps=check.steps)
            if test.is_parity:
                result = self._compare_modes(test, check)
            else:
                result = self._compare_with_reference(test, check)
        except Exception as error:
            result = _raised(test, error)
        if test.form and self._lacks_form(test, result):
            message = f"{self._runner.backend} has no kernel for the {test.form} form of {test.aim.op}"
            result = Result(test.id, Outcome.SKIPPED, message=message, evidence=Evidence(unregistered=test.form))
        evidence = replace(evidence, weak=result.evidence.weak, unregistered=result.evidence.unregistered)
        if self._witness:
            evidence = with_sightings(evidence, self._seen, result.evidence.trials, self._runner.backend)
        return replace(result, seconds=time.perf_counter() - started, aim=test.aim, evidence=evidence)

    def _lacks_form(self, test: CatalogTest, result: Result) -> bool:
        """Return whether the device never registered the form of the op that a test is about."""
        if result.evidence.unregistered:
            return True
        if test.aim in cells_by(self._seen, Route.NATIVE, Route.FALLBACK):
            return False
        # A library that overrides stock kernels leaves the forms that it lacks to them.
        ran_stock_kernel = any(
            cell.op == test.aim.op and cell.backend != test.aim.backend for cell in cells_by(self._seen, Route.NATIVE)
        )
        return ran_stock_kernel or test.aim in cells_by(self._seen, Route.UNREGISTERED)

    def _reason_to_skip(self, test: CatalogTest) -> str | None:
        if self._host_lacks(test) and not test.case.op.unfused:
            return f"this host has no {test.aim}"
        without_mode = test.id.rpartition("-")[0]
        if test.is_parity and any(failed.startswith(f"{without_mode}-") for failed in self._request.failed):
            return "a mode has crashed or failed"
        return None

    def _compare_with_reference(self, test: CatalogTest, check: Check) -> Result:
        outputs = self._outputs(test, test.modes[0], check)
        mismatches = check.mismatches(outputs) or self._fusion_mismatches(test)
        if mismatches:
            return mismatched(test.id, mismatches)
        trials = self._trials(test, check, outputs)
        has_values = any(output.values.size for output in outputs)
        is_weak = has_values and any(Corruption.ZEROS in trial.missed for trial in trials) and not check.rejects_zeros()
        evidence = Evidence(trials=tuple(trials), weak="zeros would pass this check" if is_weak else "")
        return Result(test.id, Outcome.PASSED, evidence=evidence)

    def _trials(self, test: CatalogTest, check: Check, outputs: list[Tensor]) -> list[Trial]:
        """Return which corruptions of the aim's outputs a passing test notices."""
        calls = [call for call in self._seen if call.cell == test.aim and call.route is Route.NATIVE]
        # A gradient says nothing of what the forward kernel returned.
        aims_at_forward = test.gradient and test.aim.op == self._runner.kernel(test.case.op, False)
        if self._prover is None or not calls or aims_at_forward or test.case.sample.generated:
            return []
        run = partial(self._runner.run, test.case, test.modes[0], test.gradient)
        return self._prover.trials(test.aim, calls, check, outputs, run)

    def _compare_modes(self, test: CatalogTest, check: Check) -> Result:
        """Hold each mode against the first. Two that are within the tolerance may be twice that far apart."""
        outputs = {mode: self._outputs(test, mode, check) for mode in test.modes}
        if any(check.mismatches(actual) for actual in outputs.values()):
            message = "a mode differs from the reference, which its own case reports"
            return Result(test.id, Outcome.SKIPPED, message=message)
        first, *others = test.modes
        against_first = replace(check, expected=outputs[first])
        for mode in others:
            mismatches = against_first.mismatches(outputs[mode])
            if mismatches:
                return mismatched(test.id, mismatches, f"{mode} differs from {first}: ")
        return Result(test.id, Outcome.PASSED)

    def _check(self, test: CatalogTest) -> Check:
        widened = self._request.tolerances.get(test.aim.op)
        return check_of(test.case, test.gradient, widened.relative if widened else 0)

    def _outputs(self, test: CatalogTest, mode: str, check: Check) -> list[Tensor]:
        key = (test.case.name, test.gradient, mode)
        if test.is_parity and key in self._runs:
            actual, seen = self._runs[key]
            self._seen |= seen
            return actual
        case = Widened.of(test.case, self._host_lacks(test)) if self._rehearse else test.case
        self._look()
        try:
            actual = self._runner.run(case, mode, test.gradient)
        finally:
            seen = self._look()
            self._seen |= seen
        if self._rehearse:
            actual = narrowed(actual, check.expected)
        if not test.case.sample.generated:
            self._runs[key] = (actual, seen)
        return actual

    def _look(self) -> set[Sighting]:
        return self._witness.look() if self._witness else set()

    @cached_property
    def _host_claims(self) -> set[tuple[str, DType]]:
        return set(self._runner.claims() or ())

    def _host_lacks(self, test: CatalogTest) -> bool:
        """Return whether this is a rehearsal on a host that is known to lack the test's kernel."""
        if not self._rehearse or test.case.op.pattern or not self._host_claims:
            return False
        return (test.aim.op, test.aim.dtype) not in self._host_claims

    def _fusion_mismatches(self, test: CatalogTest) -> list[Mismatch]:
        """Return how the kernels that ran break the fusion's rule."""
        if test.fusion is None or self._witness is None:
            return []
        ran = {cell.op for cell in cells_by(self._seen, Route.NATIVE)}
        wrong = [f"{op} must not run, and did" for op in test.fusion.never if op in ran]
        wrong += [f"{op} must run, and did not" for op in test.fusion.must if op not in ran]
        if not wrong:
            return []
        return [Mismatch("; ".join(wrong), f"in {test.case.dtype}, {'; '.join(wrong)}")]


def _known_evidence(test: CatalogTest) -> Evidence:
    sample = test.case.sample
    return Evidence(method="reference", mode=" ".join(test.modes), sample=sample.name, edge=sample.is_edge)


def _raised(test: CatalogTest, error: Exception) -> Result:
    if isinstance(error, NoSuchFormError):
        return Result(test.id, Outcome.SKIPPED, evidence=Evidence(unregistered=test.form or test.modes[0]))
    result = raised(test.id, error)
    if test.is_parity:  # the case of the mode that raises reports it
        return replace(result, outcome=Outcome.SKIPPED, failure=None)
    return result
