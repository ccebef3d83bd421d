"""The op × dtype table of one backend, laid out for the terminal."""

import math
import shutil
from collections.abc import Sequence

from opgate.gate.verdict import CellReport, State
from opgate.model import DType
from opgate.report.text import Printer, plural

MARKS = {
    State.PROVEN: ("ok", "green"),
    State.REACHED: ("~", "yellow"),
    State.FAILED: ("FAIL", "red"),
    State.FALLBACK: ("BACK", "red"),
    State.HELD_UP: ("held", "yellow"),
    State.NOT_RUN: ("?", "red"),
    State.UNTESTED: (".", "dim"),
    State.UNSUPPORTED: ("n/a", "dim"),
}
MARK_WIDTH = 5
ROWS_BEFORE_FOLDING = 25
INDENT = "  "


def show_table(out: Printer, cells: Sequence[CellReport], ops: set[str]) -> None:
    """Print a row for each of some ops, and count the others. A long table folds into blocks side by side."""
    by_kernel = {(cell.op, cell.dtype): cell for cell in cells}
    used_dtypes = {cell.dtype for cell in cells}
    widths = {dtype: max(len(dtype), MARK_WIDTH) + 1 for dtype in DType if dtype in used_dtypes}
    label_width = len(INDENT) + max(map(len, ops)) + 2
    blocks_that_fit = shutil.get_terminal_size((120, 24)).columns // (label_width + sum(widths.values()))
    blocks_wanted = math.ceil(len(ops) / ROWS_BEFORE_FOLDING)
    height = math.ceil(len(ops) / max(min(blocks_that_fit, blocks_wanted), 1))

    header = [(" " * label_width, "")] + [(dtype.ljust(width), "bold") for dtype, width in widths.items()]
    out.line(*header * math.ceil(len(ops) / height))
    rows = sorted(ops)
    for line_number in range(height):
        parts = []
        for op in rows[line_number::height]:
            parts.append(((INDENT + op).ljust(label_width), ""))
            for dtype, width in widths.items():
                text, colour = _mark(by_kernel.get((op, dtype)))
                parts.append((text.ljust(width), colour))
        out.line(*parts)
    out.line((INDENT + _legend(ops, cells), "dim"))

    unlisted = {cell.op for cell in cells} - ops
    if unlisted:
        out.line((f"{INDENT}and {plural(len(unlisted), 'untested or unsupported op')}", "dim"))


def _mark(cell: CellReport | None) -> tuple[str, str]:
    """Return a cell's text and its colour."""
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
