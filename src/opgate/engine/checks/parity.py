"""All modes of an op agree. Two that are each within the tolerance may be twice that far apart."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.again import right_outputs
from opgate.engine.checks.form import positions_to_check, well_formed
from opgate.engine.checks.values import wrong_values
from opgate.engine.script import output_values, tolerance_literal


class Parity(Check):
    """Holds each of the case's other modes against its own."""

    is_in_every_script = True

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        modes = (run.case.mode, *run.case.other_modes)
        first, *others = (dict(well_formed(run.reference, right_outputs(run, mode))) for mode in modes)
        outputs = [replace(expected, values=first[position]) for position, expected in enumerate(run.reference.outputs)]
        against_first = replace(run.reference, outputs=outputs)
        for mode, actual in zip(run.case.other_modes, others, strict=True):
            prefix = f"{mode.name} differs from {run.case.mode.name}: "
            found = [wrong_values(against_first, position, values) for position, values in actual.items()]
            for mismatch in filter(None, found):
                yield replace(
                    mismatch, signature=prefix + mismatch.signature, message=prefix + mismatch.message, mode=mode
                )
            if any(found):
                return

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        case = run.case
        values = {}
        for position in positions_to_check(run, mismatches):
            values[position] = output_values(position, run.reference.outputs[position])
            yield f"first{position} = {values[position]}"
        for mode in [mismatch.mode for mismatch in mismatches[:1] if mismatch.mode] or case.other_modes:
            yield f"\n# The same call in {mode.name} mode\n{mode.prepare(case.call).script(()).strip()}"
            for position, actual in values.items():
                options = f"rtol=0, atol={tolerance_literal(run.reference.allowed(position))}, equal_nan=True"
                message = f"result {position} differs between {case.mode.name} and {mode.name} mode"
                yield f"assert np.allclose({actual}, first{position}, {options}), {message!r}"
