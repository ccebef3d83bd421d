"""Notes which lines of Python define torch ops."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def noting_definitions(lines: set[tuple[str, int]]) -> Iterator[None]:
    """Add the file and line of every frame that leads to a definition. `custom_op` also calls `Library.define`."""
    library: Any = torch.library.Library
    define = library.define

    def noting_define(*arguments: Any, **keywords: Any) -> Any:
        lines.update((frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(inspect.currentframe()))
        return define(*arguments, **keywords)

    library.define = noting_define
    try:
        yield
    finally:
        library.define = define
