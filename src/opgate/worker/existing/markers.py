"""Reads `@pytest.mark.kernel`, by which a test aims at a cell."""

from __future__ import annotations

from typing import Any

from opgate.model import Cell, DType, UsageError


def aim_of(item: Any, backend: str, session_dtype: DType | None) -> Cell | None:
    """Return the cell that a test aims at. A test's own marker comes before its class's or its file's."""

    def cell(op: str, dtype: object = None) -> Cell:
        if not dtype and not session_dtype:
            raise UsageError("it names no dtype, and a suite without `select` has none")
        name = str(dtype or session_dtype).rpartition(".")[2]  # torch.bfloat16 will do
        return Cell(backend, op.strip(), DType.parse(name))

    marks = list(item.iter_markers_with_node("kernel"))
    if not marks:
        return None
    nearest_node, _ = marks[0]
    aims = {cell(*mark.args, **mark.kwargs) for node, mark in marks if node is nearest_node}
    if len(aims) > 1:
        raise UsageError("a test aims at one kernel, and this has several")
    return aims.pop()
