"""Runs catalog tests under the witness."""

import re
import time
import traceback
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from opgate.catalog import Array, Tensor
from opgate.catalog.compare import GRADIENT_FLOOR, Check, Mismatch
from opgate.model import Cell, DType, Evidence, Failure, FailureKind, Outcome, Result, UsageError, protocol
from opgate.model.failure import SEPARATOR
from opgate.model.secrets import redact
from opgate.worker import script
from opgate.worker.listing import CatalogTest, list_tests
from opgate.worker.rehearsal import Widened, narrowed
from opgate.worker.reporter import Reporter
from opgate.worker.runner import NoSuchOpError, Runner, Witness

# Paddle begins some messages with the Python stack that built the op, which is opgate's own.
_FRAMES = re.compile(r'In (user|transformed) code:|^ *File ".*", line \d+, in .*\n.*', re.MULTILINE)
MAX_MESSAGE = 300


class CatalogJob:
    """The tests of one op that a request names."""

    def __init__(self, runner: Runner, witness: Witness | None, request: protocol.RunCases) -> None:
        self._runner = runner
        self._witness = witness
        self._request = request
        self._rehearse = request.cases.rehearse
        self._entered: set[Cell] = set()
        """The kernels that the running test has entered."""
        self._runs: dict[tuple[str, bool, str], tuple[list[Tensor], set[Cell]]] = {}
        """What each sample gave and entered in each mode, so that a parity test need not run the modes again."""

    def run(self, reporter: Reporter) -> None:
        """Run each test, and send its result."""
        for test in self._tests():
            reporter.start(test.id)
            reporter.finish(self._request.do_not_run.skip(test.id, test.aim) or self._run(test))

    def script(self) -> str:
        """Return the one test that was asked for as a stand-alone script."""
        for test in self._tests():
            try:
                body = self._runner.script(test.case, test.modes[-1], test.gradient)
            except TypeError as error:
                raise UsageError(str(error)) from None
            if body:
                return script.complete(test.id, body, self._check(test))
        raise UsageError("this runner cannot write it out, or the catalog has changed since the run")

    def _tests(self) -> list[CatalogTest]:
        wanted = set(self._request.tests)
        return [test for test in list_tests(self._runner, self._request.cases, self._request.op) if test.id in wanted]

    def _run(self, test: CatalogTest) -> Result:
        reason = self._reason_to_skip(test)
        if reason:
            return Result(test.id, Outcome.SKIPPED, message=reason, aim=test.aim)
        started = time.perf_counter()
        self._entered = set()
        evidence = Evidence(method="reference", mode=" ".join(test.modes), sample=test.case.sample.name)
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
        entered = tuple(sorted(self._entered)) if self._witness else None
        evidence = replace(evidence, entered=entered, proves=result.evidence.proves, weak=result.evidence.weak)
        return replace(result, seconds=time.perf_counter() - started, aim=test.aim, evidence=evidence)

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
            return _mismatched(test, mismatches)
        evidence = Evidence()
        if check.rejects_zeros():
            # A gradient says nothing of what the forward kernel returned.
            aims_at_forward = test.gradient and test.aim.op == self._runner.kernel(test.case.op, False)
            if test.aim in self._entered and not aims_at_forward:
                evidence = Evidence(proves=(test.aim,))
        elif any(output.values.any() for output in check.expected):
            evidence = Evidence(weak="zeros would pass this check")
        return Result(test.id, Outcome.PASSED, evidence=evidence)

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
                return _mismatched(test, mismatches, f"{mode} differs from {first}: ")
        return Result(test.id, Outcome.PASSED)

    def _check(self, test: CatalogTest) -> Check:
        case = test.case
        op = case.op
        widened = self._request.tolerances.get(test.aim.op)
        floor = widened.relative if widened else 0
        if test.gradient:
            labels = [f"gradient of input {position}" for position in case.differentiated]
            return Check(case.expected_gradients, labels, op.slack, max(floor, GRADIENT_FLOOR))

        def verify(outputs: list[Array]) -> str | None:
            assert op.verify
            return op.verify(outputs, *(tensor.values for tensor in case.inputs), **case.sample.attrs)

        labels = [f"output {position}" for position in range(len(case.expected))]
        return Check(case.expected, labels, op.slack, floor, op.steps, verify if op.verify else None)

    def _outputs(self, test: CatalogTest, mode: str, check: Check) -> list[Tensor]:
        key = (test.case.sample.name, test.gradient, mode)
        if test.is_parity and key in self._runs:
            actual, entered = self._runs[key]
            self._entered |= entered
            return actual
        case = Widened.of(test.case, self._host_lacks(test)) if self._rehearse else test.case
        self._take_entered()
        try:
            actual = self._runner.run(case, mode, test.gradient)
        finally:
            entered = self._take_entered()
            self._entered |= entered
        if self._rehearse:
            actual = narrowed(actual, check.expected)
        self._runs[key] = (actual, entered)
        return actual

    def _take_entered(self) -> set[Cell]:
        return self._witness.take() if self._witness else set()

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
        ran = {cell.op for cell in self._entered}
        wrong = [f"{op} must not run, and did" for op in test.fusion.never if op in ran]
        wrong += [f"{op} must run, and did not" for op in test.fusion.must if op not in ran]
        if not wrong:
            return []
        return [Mismatch("; ".join(wrong), f"in {test.case.dtype}, {'; '.join(wrong)}")]


def _mismatched(test: CatalogTest, mismatches: Sequence[Mismatch], prefix: str = "") -> Result:
    signature = SEPARATOR.join(prefix + mismatch.signature for mismatch in mismatches)
    message = prefix + "\n".join(mismatch.message for mismatch in mismatches)
    return Result(test.id, Outcome.FAILED, message=message, failure=Failure(FailureKind.MISMATCH, signature))


def _raised(test: CatalogTest, error: Exception) -> Result:
    name = type(error).__name__
    text = " ".join(_FRAMES.sub("", redact(str(error))).split())
    message = f"{name}: {text[:MAX_MESSAGE]}"
    detail = traceback.format_exc()
    # In a parity test, the case of the mode that raises reports it.
    if test.is_parity or isinstance(error, NoSuchOpError):
        return Result(test.id, Outcome.SKIPPED, message=message, detail=detail)
    return Result(test.id, Outcome.ERROR, message=message, detail=detail, failure=Failure.of_exception(name, text))
