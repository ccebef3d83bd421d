"""Books a quantised call under the dtype that its case declares.

Such a call has a storage dtype and a float one. A witness names one of them, and an entry may name the other.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from opgate.engine.case import Case
from opgate.engine.tensors import FP8
from opgate.engine.witness import MemoryReport, Sighting, Witness
from opgate.model import Cell, DType
from opgate.model.blame import Frame
from opgate.model.proof import Corruption, Output

STORAGE = (DType.INT8, DType.UINT8, *FP8)


class AsDeclared:
    """Stands in for a witness, and renames the cell of the running case's own op."""

    def __init__(self, witness: Witness) -> None:
        self._witness = witness
        self._case: Case | None = None
        self._stands_for_target: dict[DType, bool] = {}
        self._witnessed: dict[Cell, Cell] = {}
        """The witness's own name for the running case's target."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._witness, name)

    def follow(self, case: Case) -> None:
        """Learn which case runs next."""
        self._case = case
        self._witnessed = {}
        self._stands_for_target = {}

    def look(self) -> set[Sighting]:
        """Do as `Witness.look` does."""
        return {sighting._replace(cell=self._declared(sighting.cell)) for sighting in self._witness.look()}

    def corrupt_output(self, cell: Cell, output: Output, corruption: Corruption) -> None:
        """Do as `Witness.corrupt_output` does."""
        self._witness.corrupt_output(self._witnessed.get(cell, cell), output, corruption)

    def stopped_in(self, error: Exception | None, target: Cell) -> Sequence[Frame]:
        """Do as `Witness.stopped_in` does."""
        return [frame._replace(cell=self._declared(frame.cell)) for frame in self._witness.stopped_in(error, target)]

    def stop_watching_memory(self) -> MemoryReport:
        """Do as `Witness.stop_watching_memory` does."""
        report = self._witness.stop_watching_memory()
        writes = {write._replace(cell=self._declared(write.cell)): lines for write, lines in report.writes.items()}
        return replace(report, writes=writes, checked={self._declared(cell) for cell in report.checked})

    def _declared(self, cell: Cell) -> Cell:
        case = self._case
        if case is None or cell == case.target or cell._replace(dtype=case.target.dtype) != case.target:
            return cell
        if cell.dtype not in self._stands_for_target:
            self._stands_for_target[cell.dtype] = _stands_for_target(case, cell.dtype)
        if not self._stands_for_target[cell.dtype]:
            return cell
        self._witnessed[case.target] = cell
        return case.target


def _stands_for_target(case: Case, witnessed: DType) -> bool:
    """Return whether a call in another dtype is the case's own. One float never stands for another."""
    declared = case.target.dtype
    if case.call.is_function or (witnessed not in STORAGE and declared not in STORAGE):
        return False
    operands = [operand.dtype for operand in case.call.operands]
    read = [dtype for position, dtype in enumerate(operands) if position not in case.call.traits.writes]
    read = [dtype for dtype in read if dtype.is_float or dtype in STORAGE]
    # The float of a later operand, such as a scale, may be that of a binding which has widened the stored values.
    if witnessed not in (read[:1] if declared in STORAGE else operands):
        return False
    return declared in operands or any(output.dtype is declared for output in case.cheapest_reference().outputs)
