"""Finds the place in a project's code at which a check is made."""

from __future__ import annotations

import dis
import functools
import os
from types import FrameType
from typing import NamedTuple

from opgate.worker.existing.checks import op_tests

_LIBRARIES = {"opgate", "numpy", "torch", "paddle", "pytest", "_pytest", "pluggy"}
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep  # noqa: PTH120


class Place(NamedTuple):
    """The calls that led to a check."""

    key: frozenset[object]
    """The same for each turn of a loop, and different for each caller of a shared function."""
    frames: list[FrameType]
    """Innermost first, without those of libraries."""
    lines: list[int]
    """The line of each frame."""
    shared_by: str
    """The fixture, or the imported file, that makes the check once for many tests. Empty for a test's own check."""


@functools.cache
def is_library(module: str, path: str) -> bool:
    """Return whether a module is installed code, and not the project's own."""
    if module.partition(".")[0] in _LIBRARIES:
        return True
    return path.startswith((_STANDARD_LIBRARY, "<frozen")) or "site-packages" in path or "dist-packages" in path


def has_returned(frame: FrameType) -> bool:
    """Return whether a frame that is ending gives a value, and not an exception."""
    return dis.opname[frame.f_code.co_code[frame.f_lasti]].startswith(("RETURN", "YIELD"))


def place_of(caller: FrameType, line: int, site: object) -> Place | None:
    """Return the place of a check, or None if it belongs to no test. `site` tells the checks of a line apart."""
    key: list[object] = []
    frames: list[FrameType] = []
    lines: list[int] = []
    frame: FrameType | None = caller
    while frame:
        code = frame.f_code
        module = str(frame.f_globals.get("__name__"))
        if module == "_pytest.fixtures" and code.co_name in ("execute", "finish"):
            fixture = frame.f_locals["self"]
            if fixture.scope == "function":
                break
            # A shared teardown would count for whichever test happens to be last.
            return Place(frozenset(key), frames, lines, fixture.argname) if code.co_name == "execute" else None
        if module in ("_pytest.python", "_pytest.unittest") and code.co_name in ("pytest_pyfunc_call", "runtest"):
            break
        if not is_library(module, code.co_filename):
            frames.append(frame)
            lines.append(line if frame is caller else frame.f_lineno)
            key.append(
                (
                    code.co_filename,
                    lines[-1],
                    site if frame is caller else frame.f_lasti,
                    op_tests.compared_variable(frame),
                )
            )
        elif frame is caller and "test" not in module:
            return None  # a library's own use of `isclose`
        if code.co_name == "<module>" and module != "__main__" and code.co_filename[:1] != "<":
            return Place(frozenset(key), frames, lines, code.co_filename) if frames else None
        frame = frame.f_back
    return Place(frozenset(key), frames, lines, "")
