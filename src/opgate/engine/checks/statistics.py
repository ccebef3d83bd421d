"""The outputs of a random op pass its entry's own `verify`."""

from collections.abc import Iterator, Sequence

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.checks.form import well_formed
from opgate.engine.script import literal, output_values
from opgate.engine.source import definitions


class Statistics(Check):
    """No two generators share a stream, so there are no values to compare with."""

    def applies(self, run: Run) -> bool:
        return run.reference.verify is not None

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        assert run.reference.verify
        outputs = [values for _, values in well_formed(run.reference, run.observation.outputs)]
        message = run.reference.verify(outputs) if len(outputs) == len(run.reference.outputs) else None
        if message:
            yield Mismatch("random output: wrong value", message)

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        verify = run.reference.verify
        assert verify
        outputs = []
        for position, expected in enumerate(run.reference.outputs):
            values = output_values(position, expected)
            outputs.append(f"np.asarray({values}, {expected.values.dtype.name!r})")
        yield f"drawn_outputs = [{', '.join(outputs)}]"
        yield definitions(verify.function, "verify")
        yield f"problem = verify(drawn_outputs, *{literal(list(verify.inputs))}, **{literal(dict(verify.attributes))})"
        yield "assert not problem, problem"
