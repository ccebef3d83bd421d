"""Completes the stand-alone script of a replay. Of a large output, it checks a few elements around a wrong one."""

from collections.abc import Sequence

from opgate.catalog import Tensor
from opgate.engine import script
from opgate.model import Failure
from opgate.worker.replay.check import Part, ReplayCheck, as_real
from opgate.worker.replay.operands import DRAWN_SOURCE
from opgate.worker.script_ending import ending

WINDOW = 16
AS_REAL = "got = [np.stack([each.real, each.imag], -1) if np.iscomplexobj(each) else each for each in got]\n"


def whole(body: str, check: ReplayCheck, actual: Sequence[Tensor], failure: Failure) -> str:
    """Return the script whose `body` leaves the outputs in `got`. `actual` are those of a mismatch."""
    head = f"{DRAWN_SOURCE}\n" if "drawn(" in body else ""
    lines = [AS_REAL] if "complex" in body else []
    parts: list[Part] = []
    for position, expectation in enumerate(check.expectations):
        shape = expectation.values.shape
        if expectation.values.size <= WINDOW:
            parts.append(None)
            continue
        got = as_real(actual[position]).values if actual else None
        wrong = check.first_wrong(position, got) if got is not None and got.shape == shape else None
        start = min(wrong or 0, expectation.values.size - WINDOW)
        parts.append(slice(start, start + WINDOW))
        lines.append(f"assert got[{position}].shape == {shape}, got[{position}].shape\n")
        lines.append(f"got[{position}] = got[{position}].ravel()[{start}:{start + WINDOW}]\n")
    return script.with_imports(head + body + "".join(lines) + ending(check.of_parts(parts), failure))
