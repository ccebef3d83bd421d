"""Reads what a process printed as it crashed or hung."""

import re

from opgate.model import Cell, DType, Evidence, UsageError
from opgate.model.blame import Code, Frame, with_blame

_FRAME = re.compile(r"^opgate: inside: (\S+) \(([^,]+),.* (\w+)\)\n?", re.MULTILINE)
_KERNEL = re.compile(r"^opgate: last kernel: (.+)\n?", re.MULTILINE)
_DUMP = re.compile(r"^(.+) \(most recent call first\):\n((?:  .*\n?)+)", re.MULTILINE)
_MODULES = re.compile(r"^Extension modules: .*\n?", re.MULTILINE)


def last_kernel(output: str) -> str:
    """Return the kernel that the witness named as the process crashed, or nothing."""
    names = _KERNEL.findall(output)
    return names[-1] if names else ""


def blamed(evidence: Evidence, aim: Cell | None, output: str) -> Evidence:
    """Return a crashed case's evidence with the other kernels that were running, as the witness has named them."""
    if aim is None or not evidence.method:
        return evidence
    frames = [_frame(aim, *found) for found in _FRAME.findall(output)]
    if not frames:
        return evidence
    # The kernel under test has not given its results yet, or it is the forward kernel, which other cases check.
    is_trusted = frames[0].cell.op in (aim.op, evidence.gradient_of) or evidence.gradient_of == aim.op
    return with_blame(evidence, aim, frames, may_have_misled=not is_trusted)


def _frame(aim: Cell, op: str, owner: str, dtype_name: str) -> Frame:
    try:
        dtype = DType.parse(dtype_name)
    except UsageError:
        dtype = aim.dtype
    backend = "cpu" if owner.lower() == "cpu" else aim.backend
    return Frame(Cell(backend, op, dtype), Code.COMPOSITE if owner == "composite" else Code.KERNEL)


def innermost_last(output: str) -> str:
    """Return the output with Python's stacks in the usual order, so that its end shows where the test was."""

    def turned(dump: re.Match[str]) -> str:
        frames = reversed(dump[2].splitlines())
        return "\n".join([f"{dump[1]} (most recent call last):", *frames, ""])

    return _DUMP.sub(turned, _MODULES.sub("", _KERNEL.sub("", _FRAME.sub("", output)))).strip()
