"""Chooses the check of a case."""

from dataclasses import replace

from opgate.catalog.allowance import forward_allowances, gradient_allowances
from opgate.catalog.case import Case
from opgate.catalog.compare import GRADIENT_FLOOR, Check
from opgate.engine.tensors import Array


def check_of(case: Case, gradient: bool, floor: float = 0) -> Check:
    """Return the check of a case's outputs, or of its gradients. `floor` is the least relative tolerance."""
    op = case.op
    floor = max(floor, op.reference_error)
    check = _of_gradients(case, max(floor, GRADIENT_FLOOR)) if gradient else _of_outputs(case, floor)
    if case.sample.generated and op.pointwise:
        return replace(check, tail=case.sample.tail, inputs=case.values)
    return replace(check, absolute=op.reference_error)


def _of_gradients(case: Case, floor: float) -> Check:
    labels = [f"gradient of input {position}" for position in case.differentiated]
    if not case.sample.generated:
        return Check(case.expected_gradients, labels, case.op.slack, floor)
    expected, allowances = gradient_allowances(case)
    return Check(expected, labels, case.op.slack, floor, allowances=allowances)


def _of_outputs(case: Case, floor: float) -> Check:
    op = case.op

    def verify(outputs: list[Array]) -> str | None:
        assert op.verify
        return op.verify(outputs, *case.values, **case.sample.attrs)

    labels = [f"output {position}" for position in range(len(case.expected))]
    check = Check(case.expected, labels, op.slack, floor, op.steps)
    if op.verify:
        return replace(check, verify=verify)
    return replace(check, allowances=forward_allowances(case)) if case.sample.generated else check
