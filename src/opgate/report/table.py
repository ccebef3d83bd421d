"""The op × dtype table of one backend, laid out for the terminal."""

import math
import shutil
from collections.abc import Sequence

from opgate.gate.verdict import CellReport, State
from opgate.model import DType
from opgate.report.text import Printer

MARKS = {
    State.PROVEN: ("ok", "green"),
    State.REACHED: ("~", "yellow"),
    State.FAILED: ("FAIL", "red"),
    State.FALLBACK: ("BACK", "red"),
    State.NOT_RUN: ("?", "red"),
    State.UNTESTED: (".", "dim"),
    State.UNSUPPORTED: ("n/a", "dim"),
}
MARK_WIDTH = 5
ROWS_BEFORE_FOLDING = 25
INDENT = "  "

Part = tuple[str, str]
"""A text and its colour."""


def show_table(out: Printer, cells: Sequence[CellReport]) -> None:
    """Print the state of a backend's cells. Ops of which nothing is known are counted and not listed."""
    listed_ops = {cell.op for cell in cells if cell.state not in (State.UNTESTED, State.UNSUPPORTED)}
    if listed_ops:
        _Table(sorted(listed_ops), cells).show(out)
        out.line((INDENT + _legend(listed_ops, cells), "dim"))
    all_ops = {cell.op for cell in cells}
    unlisted_count = len(all_ops) - len(listed_ops)
    if unlisted_count:
        noun = "more ops" if listed_ops else "ops"
        out.line((f"{INDENT}{unlisted_count} {noun} are untested or unsupported", "dim"))


class _Table:
    """A row for each op and a column for each dtype. A long table folds into blocks that stand side by side."""

    def __init__(self, ops: list[str], cells: Sequence[CellReport]) -> None:
        self._ops = ops
        self._cells = {(cell.op, cell.dtype): cell for cell in cells}
        used_dtypes = {cell.dtype for cell in cells}
        self._dtypes = [dtype for dtype in DType if dtype in used_dtypes]
        self._op_width = max(len(op) for op in ops) + 2
        self._dtype_widths = [max(len(dtype), MARK_WIDTH) + 1 for dtype in self._dtypes]

    def show(self, out: Printer) -> None:
        """Print the header and the rows."""
        height = self._height()
        block_count = math.ceil(len(self._ops) / height)
        header = self._row("", [(dtype, "bold") for dtype in self._dtypes])
        headers = header * block_count
        out.line(*headers)
        for line_number in range(height):
            parts = []
            for op in self._ops[line_number::height]:
                marks = [_mark(self._cells.get((op, dtype))) for dtype in self._dtypes]
                parts.extend(self._row(op, marks))
            out.line(*parts)

    def _height(self) -> int:
        block_width = len(INDENT) + self._op_width + sum(self._dtype_widths)
        blocks_that_fit = shutil.get_terminal_size((120, 24)).columns // block_width
        blocks_wanted = math.ceil(len(self._ops) / ROWS_BEFORE_FOLDING)
        block_count = max(min(blocks_that_fit, blocks_wanted), 1)
        return math.ceil(len(self._ops) / block_count)

    def _row(self, label: str, marks: Sequence[Part]) -> list[Part]:
        parts = [(INDENT + label.ljust(self._op_width), "")]
        for (text, colour), width in zip(marks, self._dtype_widths, strict=True):
            parts.append((text.ljust(width), colour))
        return parts


def _mark(cell: CellReport | None) -> Part:
    if cell is None:
        return "", ""
    text, colour = MARKS[cell.state]
    if cell.waived:
        return text.lower() + "*", "yellow"
    return text, colour


def _legend(listed_ops: set[str], cells: Sequence[CellReport]) -> str:
    shown_states = {cell.state for cell in cells if cell.op in listed_ops}
    entries = []
    for state, (mark, _) in MARKS.items():
        if state in shown_states:
            entries.append(f"{mark} {state}")
    if any(cell.waived for cell in cells):
        entries.append("fail* waived")
    return "   ".join(entries)
