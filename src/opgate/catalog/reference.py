"""What a sample must give, by its entry's NumPy reference."""

from dataclasses import replace
from functools import partial

import numpy as np

from opgate.catalog.allowance import forward_allowances, gradient_allowances, with_ties_broken
from opgate.catalog.case import Case
from opgate.catalog.gradient import gradient_error
from opgate.catalog.quantised import gradient_in_steps, with_ties
from opgate.engine.reference import Convention, Expected, Reference, Verification
from opgate.engine.tolerance import Allowance, ToleranceModel, with_mean
from opgate.model import DType

GRADIENT_FLOOR = 2.0**-23
"""Central differences are not as exact as fp64."""
FINEST_GRADIENT_FLOOR = 2.0**-27
"""Where they are shown to be good enough, this finds an fp64 gradient that is computed in fp32."""
ERROR_MARGIN = 2


def reference_for(case: Case, gradient: bool, floor: float = 0, is_rough: bool = False) -> Reference:
    """Return the reference of a sample's outputs, or of its gradients. `floor` is the least relative tolerance.

    A rough reference does not work out how much the problem itself loses, so it is cheaper and stricter.
    """
    op = case.op
    least = max(floor, op.reference_error, _gradient_floor(case) if gradient else 0)
    tolerance = ToleranceModel(op.slack, least, 0 if gradient else op.steps, op.reference_error)
    if op.verify and not gradient:
        return Reference(_outputs(case, False), tolerance, Verification(op.verify, case.values, case.sample.attrs))
    has_large_gradient = gradient and not op.pointwise
    is_generated = case.sample.generated is not None and (has_large_gradient or not is_rough)
    outputs = _gradients(case, is_generated, is_rough) if gradient else _outputs(case, is_generated)
    outputs = list(map(gradient_in_steps, outputs)) if gradient else with_ties(case, outputs)
    if is_generated and op.pointwise:
        return Reference(outputs, tolerance, tail=case.sample.tail, inputs=case.values)
    return Reference(outputs, tolerance, conventions=_conventions(case, floor) if is_generated and gradient else ())


@np.errstate(all="ignore")
def _gradient_floor(case: Case) -> float:
    """Return the least relative tolerance of a gradient. For an ordinary sample in fp64, that is measured."""
    if case.dtype is not DType.FP64 or case.sample.is_edge:
        return GRADIENT_FLOOR
    floor = FINEST_GRADIENT_FLOOR
    for position, expected in zip(case.differentiated, case.expected_gradients, strict=True):
        if expected.values.any():
            error = gradient_error(case.differentiable, case.values, position, case.weights, expected.values)
            floor = np.maximum(floor, ERROR_MARGIN * error / np.abs(expected.values).mean())
    return float(np.fmin(floor, GRADIENT_FLOOR))


def _conventions(case: Case, floor: float) -> list[Convention]:
    """Return the references of each of an op's definitions alone, or none if they all agree on a case."""
    op = case.op
    if not op.domain or not op.domain.conventions:
        return []
    domain = replace(op.domain, conventions=())
    cases = [
        replace(case, op=replace(op, reference=reference, domain=domain))
        for reference in (op.reference, *op.domain.conventions)
    ]
    pairs = [pair for other in cases[1:] for pair in zip(case.expected, other.expected, strict=True)]
    if all(np.array_equal(usual.values, other.values) for usual, other in pairs):
        return []
    return [Convention(reference_for(one, False, floor), partial(reference_for, one, True, floor)) for one in cases]


def _outputs(case: Case, is_generated: bool) -> list[Expected]:
    labels = [f"output {position}" for position in range(len(case.expected) - len(case.op.writes))]
    labels += [f"input {position} after the call" for position in case.op.writes]
    allowances = forward_allowances(case) if is_generated else _plain_allowances(case)
    outputs = map(Expected.of, labels, case.expected, allowances)
    return [replace(output, untouched=case.untouched.get(position)) for position, output in enumerate(outputs)]


def _plain_allowances(case: Case) -> list[Allowance]:
    allowances = []
    for position, output in enumerate(case.expected):
        magnitude = with_mean(case.computed_part(position, output.values))
        allowances.append(Allowance(magnitude, others=with_ties_broken(case, position)))
    return allowances


def _gradients(case: Case, is_generated: bool, is_rough: bool) -> list[Expected]:
    labels = [f"gradient of input {position}" for position in case.differentiated]
    if is_generated:
        return list(map(Expected.of, labels, *gradient_allowances(case, is_rough)))
    return list(map(Expected.of, labels, case.expected_gradients))
