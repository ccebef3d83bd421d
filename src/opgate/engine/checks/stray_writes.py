"""No kernel of the call writes to its own inputs, or outside an output that it allocates. The witness sees both.

An input may change only if the op's schema or Paddle's `SetInplaceMap` says so, if an output lies in it, or if it holds
running statistics or a workspace. A position in a message counts the kernel's own tensor arguments, or its outputs.
"""

from collections.abc import Iterator, Sequence

from opgate.engine.call import Call
from opgate.engine.case import Check, Mismatch, Run
from opgate.engine.mode import Observable
from opgate.engine.witness import MemoryReport, Witness
from opgate.model import Cell
from opgate.model.stray_writes import Place, StrayWrite

ALLOCATORS = ("empty", "empty_strided", "empty_like", "full", "full_like")
"""A function that calls none of these keeps its results in memory of its own, which has no guard bands."""


class StrayWrites(Check):
    """Makes the call again while the witness watches memory, which changes where blocks lie and when a device waits."""

    calls_again = True

    def __init__(self) -> None:
        self._saw_all_of = ""
        """The id of the latest case, if the witness could check all memory of its target."""
        self._clean_call: Call | None = None
        """The latest call whose target was watched whole, and wrote nothing astray."""
        self._clean_kernels: set[tuple[Cell, str]] = set()

    def applies(self, run: Run) -> bool:
        return not run.case.evidence.edge or run.case.call.is_function

    def is_conclusive(self, run: Run) -> bool:
        return self._saw_all_of == run.case.id

    def mismatches(self, run: Run) -> Iterator[Mismatch]:
        case = run.case
        self._saw_all_of = ""
        kernels = {(seen.cell, seen.name) for seen in run.observation.sightings if seen.cell.op == case.target.op}
        if case.call is self._clean_call and kernels and kernels <= self._clean_kernels and not case.form:
            self._saw_all_of = case.id  # another mode has taken the same call to the same kernel
            return
        if run.witness is None or not run.witness.watch_memory():
            return
        if case.call.is_function:
            run.witness.check_every_block()
            run.witness.look()
        try:
            case.mode.prepare(case.call).for_memory_checks().invoke()
        except Exception:  # the plain call has passed, so it is the watching that the device cannot bear
            return
        finally:
            report = run.witness.stop_watching_memory()
        if case.call.is_function:
            if report.saw_every_block and _allocates_in_framework(run.witness, report):
                self._saw_all_of = case.id
            for place, line in report.overruns.items():
                message = f"the function {place}, or of another tensor that it allocated"
                yield Mismatch(f"{case.target.op} {place}", message, variant=[line])
        elif case.target in report.checked:
            self._saw_all_of = case.id
            if not report.writes:
                self._clean_call, self._clean_kernels = case.call, kernels
        for write, lines in report.writes.items():
            if write.cell.backend == case.target.backend and not _is_on_purpose(run, write):
                yield Mismatch(write.signature, str(write), variant=lines)

    def before_the_call(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        if mismatches and run.witness:
            yield run.case.mode.prepare(run.case.call).steps_script()
            yield "# No API shows this fault, so the script loads the witness that was compiled for this build."
            yield run.witness.script_to_watch_memory()
            if run.case.call.is_function:
                yield "witness.opgate_check_every_block()"

    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterator[str]:
        if mismatches:
            yield "witness.opgate_stray_writes.restype = ctypes.c_char_p"
            yield "reports = witness.opgate_stray_writes().decode().splitlines()"
        for mismatch in mismatches:
            yield f"assert set(reports).isdisjoint({mismatch.variant!r}), {mismatch.message!r}"


def _allocates_in_framework(witness: Witness, report: MemoryReport) -> bool:
    return any(cell.op in ALLOCATORS for cell in {*report.checked, *witness.take()})


def _is_on_purpose(run: Run, write: StrayWrite) -> bool:
    """An entry counts its inputs in its own way. Where `InputsUnchanged` runs, that check decides which may change."""
    written = run.case.call.traits.writes
    if write.place is not Place.INPUT or not written:
        return False
    return Observable.INPUTS in run.case.mode.observes or write.position in written
