"""What Paddle's `OpTest` leaves unchecked. Its tolerances need nothing special: they end in ordinary comparisons."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterable, Iterator
from types import FrameType

# `OpTest` compares all outputs, and all gradients, in a loop. These functions hold the current one in `name`.
_COMPARERS = ("_compare_numpy", "_assert_is_close")
# The arguments by which a test leaves some variables out.
_SKIP_ARGUMENTS = {"check_output_with_place": "no_check_set"}


def compared_variable(frame: FrameType) -> str:
    """Return the output or gradient that a frame of `OpTest` is comparing. Any other frame has none."""
    if frame.f_code.co_name not in _COMPARERS:
        return ""
    name = frame.f_locals.get("name")
    return name if isinstance(name, str) else ""


def skipped_outputs(frames: Iterable[FrameType]) -> Iterator[str]:
    """Yield an exemption for each output that a running `check_output` was told to leave out."""
    for frame in frames:
        argument = _SKIP_ARGUMENTS.get(frame.f_code.co_name)
        names = frame.f_locals.get(argument) if argument else None
        if isinstance(names, list | tuple | set):
            for name in names:
                yield f"{argument}:{_word(name)}"


def white_list_entries(test_case: object) -> Iterator[str]:
    """Yield an exemption for each imported white list that names the op of a test."""
    op = vars(test_case).get("op_type") or getattr(type(test_case), "op_type", None)
    if not isinstance(op, str):
        return
    for module in _white_list_modules(len(sys.modules)):
        for name, entries in getattr(sys.modules.get(module), "__dict__", {}).items():
            if (
                not name.startswith("_")
                and isinstance(entries, list | tuple | set | frozenset | dict)
                and op in entries
            ):
                yield f"{module.rpartition('.')[2]}.{name}:{_word(op)}"


@functools.lru_cache(maxsize=1)
def _white_list_modules(_module_count: int) -> list[str]:
    """Return the imported white lists. The argument renews the cache after an import."""
    found = []
    for module in list(sys.modules):
        if "white_list" in module and not module.startswith("paddle."):
            found.append(module)
    return found


def _word(name: object) -> str:
    return "_".join(str(name).split())
