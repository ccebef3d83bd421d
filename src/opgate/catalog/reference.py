"""What a sample must give, by its entry's NumPy reference."""

from opgate.catalog.allowance import forward_allowances, gradient_allowances
from opgate.catalog.case import Case
from opgate.engine.reference import Expected, Reference, Verification
from opgate.engine.tolerance import ToleranceModel

GRADIENT_FLOOR = 2.0**-23
"""Central differences are not as exact as fp64."""


def reference_for(case: Case, gradient: bool, floor: float = 0) -> Reference:
    """Return the reference of a sample's outputs, or of its gradients. `floor` is the least relative tolerance."""
    op = case.op
    floor = max(floor, op.reference_error, GRADIENT_FLOOR if gradient else 0)
    tolerance = ToleranceModel(op.slack, floor, 0 if gradient else op.steps, op.reference_error)
    if op.verify and not gradient:
        return Reference(_outputs(case, False), tolerance, Verification(op.verify, case.values, case.sample.attrs))
    is_generated = case.sample.generated is not None
    outputs = _gradients(case, is_generated) if gradient else _outputs(case, is_generated)
    if is_generated and op.pointwise:
        return Reference(outputs, tolerance, tail=case.sample.tail, inputs=case.values)
    return Reference(outputs, tolerance)


def _outputs(case: Case, is_generated: bool) -> list[Expected]:
    labels = [f"output {position}" for position in range(len(case.expected))]
    if is_generated:
        return list(map(Expected.of, labels, case.expected, forward_allowances(case)))
    return list(map(Expected.of, labels, case.expected))


def _gradients(case: Case, is_generated: bool) -> list[Expected]:
    labels = [f"gradient of input {position}" for position in case.differentiated]
    if is_generated:
        return list(map(Expected.of, labels, *gradient_allowances(case)))
    return list(map(Expected.of, labels, case.expected_gradients))
