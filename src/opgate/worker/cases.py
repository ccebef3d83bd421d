"""Turns catalog entries into tests, and runs them under the witness."""

import os
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from opgate.catalog import Case
from opgate.catalog.compare import GRADIENT_FLOOR, Check
from opgate.catalog.load import entries
from opgate.model import Cell, DType, Job, Outcome, Result, UsageError
from opgate.worker.channel import Channel
from opgate.worker.holds import held
from opgate.worker.rehearsal import Widened, host_dtype, narrowed
from opgate.worker.runner import Runner, Witness


@dataclass(frozen=True)
class CatalogTest:
    id: str
    aim: Cell
    case: Case
    mode: str
    gradient: bool


def _tests(runner: Runner, request: dict[str, Any]) -> Iterator[CatalogTest]:
    """The suite's tests in the session's dtype: those of the op `target`, or all."""
    dtype = DType(request["dtype"])
    for op in entries(request["modules"]):
        if request.get("target", op.name) != op.name:
            continue
        samples = [each for each in op.samples_for(dtype) if request["edges"] or not each.is_edge]
        for n, sample in enumerate(samples):
            case = Case(op, sample, dtype)
            has_gradient = bool(op.grad and dtype.is_float and sample.has_gradient and case.differentiated)
            for gradient in (False, True) if has_gradient else (False,):
                if (kernel := runner.kernel(op, gradient)) is None:
                    continue
                for mode in runner.modes(case, gradient, n == 0):
                    if mode not in op.skip_modes:
                        name = f"{op.name}{'_grad' * gradient}[{dtype}-{sample.name}-{mode}]"
                        aim = Cell(runner.backend, kernel, host_dtype(dtype) if request["rehearse"] else dtype)
                        yield CatalogTest(f"{request['suite']}::{name}", aim, case, mode, gradient)


def list_jobs(runner: Runner, request: dict[str, Any]) -> list[Job]:
    by_op: dict[str, dict[str, Cell | None]] = defaultdict(dict)
    for test in _tests(runner, request):
        if test.id in by_op[test.case.op.name]:
            raise UsageError(f"two catalog cases are both {test.id}; rename one of the samples")
        by_op[test.case.op.name][test.id] = test.aim
    return [Job(request["suite"], op, tests) for op, tests in by_op.items()]


def run_job(runner: Runner, witness: Witness | None, request: dict[str, Any], channel: Channel) -> None:
    wanted = set(request["tests"])
    on_host = runner.claims() if request["rehearse"] else None
    kernels = None if on_host is None else set(on_host)
    for test in _tests(runner, request):
        if test.id not in wanted:
            continue
        os.ftruncate(2, 0)  # after a crash, the log holds this test's output alone
        channel.send("start", test=test.id)
        if kernels is not None and (test.aim.op, test.aim.dtype) not in kernels:
            result = Result(test.id, Outcome.SKIPPED, message=f"this host has no {test.aim}", aim=test.aim)
        else:
            vendor = request["tolerances"].get(test.aim.op)
            result = held(request, test.id, test.aim) or _run(runner, witness, test, vendor, request["rehearse"])
        channel.send("result", result=result)


def _check(test: CatalogTest, vendor: float) -> Check:
    case, op = test.case, test.case.op
    if test.gradient:
        labels = [f"gradient of input {n}" for n in case.differentiated]
        return Check(case.expected_gradients, labels, op.slack, max(vendor, GRADIENT_FLOOR))
    return Check(case.expected, [f"output {n}" for n in range(len(case.expected))], op.slack, vendor, op.steps)


def _run(
    runner: Runner, witness: Witness | None, test: CatalogTest, vendor: dict[str, Any] | None, rehearse: bool
) -> Result:
    started = time.perf_counter()
    notes = {"mode": test.mode, "sample": test.case.sample.name, "method": "reference"}
    outcome, message, detail, sensitive = Outcome.PASSED, "", "", False
    if witness:
        witness.take()
    try:
        check = _check(test, vendor["relative"] if vendor else 0)
        notes["tolerance"] = repr(max((check.relative(each.dtype) for each in check.expected), default=0))
        if vendor:
            notes["tolerance_reason"] = vendor["reason"]
        actual = runner.run(Widened.of(test.case) if rehearse else test.case, test.mode, test.gradient)
        if fault := check.mismatch(narrowed(actual, check.expected) if rehearse else actual):
            outcome, message = Outcome.FAILED, fault
        elif check.rejects_zeros():
            # A gradient says nothing of what the forward kernel returned.
            sensitive = not test.gradient or test.aim.op != runner.kernel(test.case.op, False)
        elif any(each.values.any() for each in check.expected):
            notes["weak"] = "zeros would pass this check"
    except Exception as error:
        outcome, detail = Outcome.ERROR, traceback.format_exc()
        message = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
    entered = tuple(sorted(witness.take())) if witness else None
    proves = (test.aim,) if sensitive and test.aim in (entered or ()) else ()
    return Result(test.id, outcome, time.perf_counter() - started, message, detail, test.aim, entered, proves, notes)
