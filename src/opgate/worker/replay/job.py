"""Runs replays under the witness."""

from __future__ import annotations

import time
from dataclasses import replace
from functools import partial

from opgate.catalog import Tensor
from opgate.engine.proof import CaseProver
from opgate.engine.results import MAX_MESSAGE, explained, mismatched, raised, with_sightings
from opgate.engine.witness import Route, Sighting, Witness
from opgate.model import Evidence, Failure, FailureKind, Outcome, Result, UsageError, protocol
from opgate.model.proof import Trial
from opgate.model.secrets import redact
from opgate.model.trace import kind_of
from opgate.worker.process.reporter import Reporter
from opgate.worker.replay import script
from opgate.worker.replay.check import ReplayCheck
from opgate.worker.replay.expectations import check_of
from opgate.worker.replay.listing import ReplayTest, list_tests
from opgate.worker.replay.reference import NoReferenceError, Reference, reference_of
from opgate.worker.replay.size import alone_if_huge
from opgate.worker.runner import Runner


class ReplayJob:
    """The replays of one op that a request names."""

    def __init__(self, runner: Runner, witness: Witness | None, request: protocol.RunReplays) -> None:
        self._runner = runner
        self._replayer = runner.replayer()
        self._host = self._replayer.on_host()
        self._witness = witness
        self._prover = CaseProver(witness) if witness else None
        self._request = request

    def run(self, reporter: Reporter) -> None:
        """Run each test, and send its result."""
        for test in self._tests():
            started = time.perf_counter()
            result = self._request.do_not_run.skip(test.id, test.aim)
            if result is None:
                prepare = partial(reporter.start, test.id, _known_evidence(test), is_preparing=True)
                prepare()
                with alone_if_huge(test.replay.call, self._request.lock, prepare):
                    started = time.perf_counter()
                    result = self._result_of(test, reporter)
            reporter.finish(replace(result, seconds=time.perf_counter() - started, aim=test.aim))

    def script(self, failure: Failure) -> str:
        """Return the one test that was asked for as a stand-alone script."""
        for test in self._tests():
            try:
                check = self._check(test, self._reference(test))
            except NoReferenceError as error:
                raise UsageError(f"{test.id} has no reference here ({error}); ask with the build that ran it") from None
            actual = self._outputs(test) if failure.kind is FailureKind.MISMATCH else []
            body = self._runner.script(test.replay.case(self._replayer, test.aim.dtype), test.mode, test.gradient)
            if not body:
                raise UsageError("this runner cannot write a case out")
            return script.whole(body, check, actual, failure)
        raise UsageError("the trace has changed since the run; run the session again")

    def _tests(self) -> list[ReplayTest]:
        wanted = set(self._request.tests)
        return [test for test in list_tests(self._replayer, self._request.calls) if test.id in wanted]

    def _result_of(self, test: ReplayTest, reporter: Reporter) -> Result:
        try:
            reference = self._reference(test)
        except NoReferenceError as error:
            return self._not_checked(test, redact(str(error))[:MAX_MESSAGE])
        check = self._check(test, reference)
        evidence = self._evidence(test, reference, check)
        reporter.start(test.id, evidence)
        self._look()
        trials: list[Trial] = []
        try:
            outputs = self._outputs(test)
        except Exception as error:
            seen = self._look()
            result = explained(raised(test.id, error), reporter.log, self._witness)
            if result.outcome is Outcome.SKIPPED:  # the build lacks the op
                return self._not_checked(test, result.message)
            if self._cpu_refuses_too(test, result):
                reason = f"the CPU refuses it too, in {test.aim.dtype} and {test.mode} mode: {result.message}"
                return self._not_checked(test, reason)
        else:
            seen = self._look()
            mismatches = check.mismatches(outputs)
            if not mismatches and check.is_blind():
                return self._not_checked(test, "the CPU gives NaN throughout, so any values would pass")
            result = mismatched(test.id, mismatches) if mismatches else Result(test.id, Outcome.PASSED)
            if not mismatches:
                outputs = check.last_parts(outputs)
                trials = self._trials(test, check, outputs, seen)
        if self._witness:
            evidence = with_sightings(evidence, seen, trials, self._runner.backend)
        return replace(result, evidence=replace(evidence, proves=()) if evidence.relies_on else evidence)

    def _reference(self, test: ReplayTest) -> Reference:
        call = test.replay.call
        reason = call.problem or self._replayer.why_not(test.replay.subject)
        if reason or not call.outputs:
            raise NoReferenceError(reason or "it gives no tensor that could be checked")
        return reference_of(test.replay, self._host, self._witness.look if self._witness else None)

    def _check(self, test: ReplayTest, reference: Reference) -> ReplayCheck:
        widened = self._request.tolerances.get(test.aim.op)
        is_stand_in = test.aim.dtype is not test.replay.dtype
        return check_of(test.replay, reference, widened.relative if widened else 0, not is_stand_in)

    def _evidence(self, test: ReplayTest, reference: Reference, check: ReplayCheck) -> Evidence:
        """Return what is known of a test before it runs."""
        widened = self._request.tolerances.get(test.aim.op)
        plain = check.of_parts([slice(0, 0)] * len(check.expectations))
        reasons = [reason for reason in reference.incomparable if reason]
        return replace(
            _known_evidence(test),
            relies_on=reference.cells,
            tolerance=max(plain.relative(each.dtype) for each in check.expectations),
            steps=check.steps,
            tolerance_reason=widened.reason if widened else "",
            weak=f"only the shape and dtype of an output are checked: {reasons[0]}" if reasons else "",
        )

    def _outputs(self, test: ReplayTest) -> list[Tensor]:
        return self._runner.run(test.replay.case(self._replayer, test.aim.dtype), test.mode, test.gradient)

    def _not_checked(self, test: ReplayTest, reason: str) -> Result:
        """Return a skip, which leaves the run incomplete unless there was nothing to check."""
        call = test.replay.call
        is_internal = call.optional and not call.problem and self._replayer.why_not(test.replay.subject)
        is_of_other_kind = kind_of(test.replay.dtype) != kind_of(call.dtype)  # what takes floats may refuse integers
        is_missing = not (call.is_plumbing or is_internal or is_of_other_kind)
        evidence = replace(_known_evidence(test), unchecked=reason if is_missing else "")
        return Result(test.id, Outcome.SKIPPED, message=reason, evidence=evidence)

    def _cpu_refuses_too(self, test: ReplayTest, result: Result) -> bool:
        """Return whether the call was converted, and the plain CPU raises the very same error as a result has."""
        replay = test.replay
        if replay.dtype is replay.call.dtype and test.mode == "eager":
            return False
        try:
            self._host.runner.run(replay.case(self._host, test.aim.dtype), test.mode, test.gradient)
        except Exception as error:
            return raised(test.id, error).failure == result.failure
        return False

    def _trials(self, test: ReplayTest, check: ReplayCheck, outputs: list[Tensor], seen: set[Sighting]) -> list[Trial]:
        """Return which corruptions of the aim's outputs a passing test notices."""
        calls = [call for call in seen if call.cell == test.aim and call.route is Route.NATIVE]
        if self._prover is None or not calls or self._request.calls.rehearse:
            return []
        plain = check.of_parts([each.last_part for each in check.expectations])
        return self._prover.trials(test.aim, calls, plain, outputs, lambda: check.last_parts(self._outputs(test)))

    def _look(self) -> set[Sighting]:
        return self._witness.look() if self._witness else set()


def _known_evidence(test: ReplayTest) -> Evidence:
    return Evidence(method="replay", mode=test.mode, sample=test.replay.name)
