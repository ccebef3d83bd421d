"""Where an op has several defensible definitions, its gradient belongs to the one that its forward pass follows."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import well_formed
from opgate.engine.checks.values import wrong_values
from opgate.engine.mode import Prepared
from opgate.engine.reference import Reference
from opgate.engine.script import array_literal, output_values, tolerance_literal
from opgate.engine.tensors import Tensor


class SameConvention(Check):
    """A resize may space its pixels by its scale or by its size, but not one way forward and the other way back."""

    calls_again = True

    def applies(self, run: Run) -> bool:
        return bool(run.reference.conventions)

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        outputs = _forward_pass(run).invoke().outputs
        found = []
        for convention in run.reference.conventions:
            if not _wrong(convention.forward, outputs):
                found.append(_wrong(convention.gradient(), run.observation.outputs))
        # A forward pass that follows no convention fails its own case.
        if found and all(found):
            for mismatch in found[0]:
                yield mismatch.when("for its forward pass", "by the convention that the forward pass follows", None)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        conventions = run.reference.conventions
        yield f"backward = [{', '.join(_agrees(convention.gradient()) for convention in conventions)}]"
        yield _forward_pass(run).script(())
        yield f"forward = [{', '.join(_agrees(convention.forward) for convention in conventions)}]"
        message = 'f"the forward pass follows the conventions {forward}, and the gradient {backward}"'
        yield f"assert not any(forward) or any(map(all, zip(forward, backward))), {message}"


def _forward_pass(run: Run) -> Prepared:
    return run.case.mode.prepare(replace(run.case.call, wanted=(), draw_grad_outputs=dict))


def _wrong(reference: Reference, outputs: Sequence[Tensor]) -> list[Mismatch]:
    found = (wrong_values(reference, position, actual) for position, actual in well_formed(reference, outputs))
    return list(filter(None, found))


def _agrees(reference: Reference) -> str:
    """Return the source of whether the results in `got` are those of a reference."""
    tests = []
    for position, expected in enumerate(reference.outputs):
        operands = f"{output_values(position, expected)}, {array_literal(expected.values)}"
        tests.append(f"np.allclose({operands}, rtol=0, atol={tolerance_literal(reference.allowed(position))})")
    return " and ".join(tests)
