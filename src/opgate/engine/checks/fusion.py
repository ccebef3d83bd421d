"""A pattern of ops becomes the kernels that the backend's rule names."""

from collections.abc import Iterator, Sequence

from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.mode import Observable
from opgate.engine.witness import Route, cells_by


class Fused(Check):
    """Only a witness can tell which kernels ran. Without one, nothing is proven and the run is incomplete."""

    needs = (Observable.KERNELS,)

    def applies(self, run: Run) -> bool:
        return run.case.fusion is not None

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        fusion = run.case.fusion
        if fusion is None or not run.observation.sightings:
            return
        ran = {cell.op for cell in cells_by(run.observation.sightings, Route.NATIVE)}
        wrong = [f"{op} must not run, and did" for op in fusion.never if op in ran]
        wrong += [f"{op} must run, and did not" for op in fusion.must if op not in ran]
        for text in wrong:
            yield Mismatch(text, f"in {run.case.call.dtype}, {text}")

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        assert run.case.fusion
        for op in run.case.fusion.never:
            yield f"assert {op!r} not in ran, {f'{op} must not run, and did'!r}"
        for op in run.case.fusion.must:
            yield f"assert {op!r} in ran, {f'{op} must run, and did not'!r}"
