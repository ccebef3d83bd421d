"""Runs catalog tests under the witness."""

import os
import re
import time
import traceback
from dataclasses import replace
from functools import cached_property
from typing import Any

from opgate.catalog import Array, Tensor
from opgate.catalog.compare import GRADIENT_FLOOR, Check
from opgate.model import Cell, DType, Outcome, Result, UsageError
from opgate.worker import listing, script
from opgate.worker.channel import Channel
from opgate.worker.holds import held
from opgate.worker.listing import CatalogTest
from opgate.worker.rehearsal import Widened, narrowed
from opgate.worker.runner import NoSuchOpError, Runner, Witness

# Paddle begins some messages with the Python stack that built the op, which is opgate's own.
_FRAMES = re.compile(r'In (user|transformed) code:|^ *File ".*", line \d+, in .*\n.*', re.MULTILINE)


class CatalogJob:
    def __init__(self, runner: Runner, witness: Witness | None, request: dict[str, Any]) -> None:
        self._runner, self._witness, self._request = runner, witness, request
        self._seen: dict[tuple[str, bool, str], tuple[list[Tensor], set[Cell]]] = {}
        """What each mode gave and entered, so that a parity test need not run them again."""

    def _tests(self) -> list[CatalogTest]:
        wanted = set(self._request["tests"])
        return [test for test in listing.tests(self._runner, self._request) if test.id in wanted]

    def run(self, channel: Channel) -> None:
        for test in self._tests():
            os.ftruncate(2, 0)  # after a crash, the log holds this test's output alone
            channel.send("start", test=test.id)
            channel.send("result", result=held(self._request, test.id, test.aim) or self._run(test))

    def script(self) -> str:
        """Of the one test that was asked for."""
        for test in self._tests():
            try:
                body = self._runner.script(test.case, test.modes[-1], test.gradient)
            except TypeError as error:
                raise UsageError(str(error)) from None
            if body:
                return script.complete(test.id, body, self._check(test))
        raise UsageError("this runner cannot write it out, or the catalog has changed since the run")

    @cached_property
    def _on_host(self) -> set[tuple[str, DType]] | None:
        claims = self._runner.claims()
        return None if claims is None else set(claims)

    def _host_lacks(self, test: CatalogTest) -> bool:
        known = self._request["rehearse"] and not test.case.op.pattern and self._on_host
        return bool(known and (test.aim.op, test.aim.dtype) not in known)

    def _check(self, test: CatalogTest) -> Check:
        case, op = test.case, test.case.op
        floor = (self._request["tolerances"].get(test.aim.op) or {}).get("relative", 0)
        if test.gradient:
            labels = [f"gradient of input {n}" for n in case.differentiated]
            return Check(case.expected_gradients, labels, op.slack, max(floor, GRADIENT_FLOOR))

        def verify(outputs: list[Array]) -> str | None:
            assert op.verify
            return op.verify(outputs, *(each.values for each in case.inputs), **case.sample.attrs)

        labels = [f"output {n}" for n in range(len(case.expected))]
        return Check(case.expected, labels, op.slack, floor, op.steps, verify if op.verify else None)

    def _outputs(self, test: CatalogTest, mode: str, check: Check, entered: set[Cell]) -> list[Tensor]:
        key = test.case.sample.name, test.gradient, mode
        if len(test.modes) == 1 or key not in self._seen:
            case = Widened.of(test.case, self._host_lacks(test)) if self._request["rehearse"] else test.case
            if self._witness:
                self._witness.take()
            try:
                actual = self._runner.run(case, mode, test.gradient)
            finally:
                entered |= (own := self._witness.take() if self._witness else set())
            self._seen[key] = narrowed(actual, check.expected) if self._request["rehearse"] else actual, own
        entered |= self._seen[key][1]
        return self._seen[key][0]

    def _run(self, test: CatalogTest) -> Result:
        if self._host_lacks(test) and not test.case.op.unfused:
            return Result(test.id, Outcome.SKIPPED, message=f"this host has no {test.aim}", aim=test.aim)
        case = test.id.rpartition("-")[0]
        if len(test.modes) > 1 and any(each.startswith(f"{case}-") for each in self._request["failed"]):
            return Result(test.id, Outcome.SKIPPED, message="a mode has crashed or failed", aim=test.aim)
        started, entered = time.perf_counter(), set[Cell]()
        notes = {"mode": " ".join(test.modes), "sample": test.case.sample.name, "method": "reference"}
        if vendor := self._request["tolerances"].get(test.aim.op):
            notes["tolerance_reason"] = vendor["reason"]
        outcome, message, detail, sensitive = Outcome.PASSED, "", "", False
        try:
            check = self._check(test)
            notes["tolerance"] = repr(max((check.relative(each.dtype) for each in check.expected), default=0))
            notes["steps"] = str(check.steps)
            outputs = {mode: self._outputs(test, mode, check, entered) for mode in test.modes}
            if len(outputs) > 1:
                outcome, message = _parity(check, outputs)
            elif fault := check.mismatch(outputs[test.modes[0]]) or self._unfused(test, entered):
                outcome, message = Outcome.FAILED, fault
            elif check.rejects_zeros():
                # A gradient says nothing of what the forward kernel returned.
                sensitive = not test.gradient or test.aim.op != self._runner.kernel(test.case.op, False)
            elif any(each.values.any() for each in check.expected):
                notes["weak"] = "zeros would pass this check"
        except Exception as error:
            # In a parity test, the case of the mode that raises reports it.
            skipped = len(test.modes) > 1 or isinstance(error, NoSuchOpError)
            outcome, detail = Outcome.SKIPPED if skipped else Outcome.ERROR, traceback.format_exc()
            message = f"{type(error).__name__}: {' '.join(_FRAMES.sub('', str(error)).split())[:300]}"
        seen = tuple(sorted(entered)) if self._witness else None
        proves = (test.aim,) if sensitive and test.aim in entered else ()
        return Result(test.id, outcome, time.perf_counter() - started, message, detail, test.aim, seen, proves, notes)

    def _unfused(self, test: CatalogTest, entered: set[Cell]) -> str | None:
        """How the kernels that ran break the fusion's rule."""
        if test.fusion is None or self._witness is None:
            return None
        ran = {cell.op for cell in entered}
        wrong = [f"{op} must not run, and did" for op in test.fusion.never if op in ran]
        wrong += [f"{op} must run, and did not" for op in test.fusion.must if op not in ran]
        return f"in {test.case.dtype}, {'; '.join(wrong)}" if wrong else None


def _parity(check: Check, outputs: dict[str, list[Tensor]]) -> tuple[Outcome, str]:
    """Two modes may each be within the tolerance of the reference, and twice that far from each other."""
    if any(map(check.mismatch, outputs.values())):
        return Outcome.SKIPPED, "a mode differs from the reference, which its own case reports"
    (first, standard), *others = outputs.items()
    for mode, actual in others:
        if fault := replace(check, expected=standard).mismatch(actual):
            return Outcome.FAILED, f"{mode} differs from {first}: {fault}"
    return Outcome.PASSED, ""
