"""Notes which torch ops an import defines, and through which lines of Python."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from opgate.worker.runner import Definitions
from opgate.worker.torch.names import op_of
from opgate.worker.torch.registry import TORCH_NAMESPACES


@contextmanager
def noting_definitions(noted: Definitions) -> Iterator[None]:
    """Watch `Library.define`, which torch's other ways to define an op in Python also call."""
    library: Any = torch.library.Library
    define = library.define
    earlier = torch._C._dispatch_get_all_op_names()

    def noting_define(*arguments: Any, **keywords: Any) -> Any:
        frames = traceback.walk_stack(inspect.currentframe())
        noted.lines.update((frame.f_code.co_filename, line) for frame, line in frames)
        return define(*arguments, **keywords)

    library.define = noting_define
    try:
        yield
    finally:
        library.define = define
    for overload in set(torch._C._dispatch_get_all_op_names()).difference(earlier):
        if not overload.startswith("aten::") and not TORCH_NAMESPACES.match(overload):
            noted.ops.add(op_of(overload))
