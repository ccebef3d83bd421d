"""Has the witness or the recorder wrap the custom ops of each library that Paddle loads from now on."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

LOADER = "load_op_meta_info_and_register_op"
"""`cpp_extension.load` and the packages that `cpp_extension.setup` builds all end in this function."""


def wrap_when_loaded(library: ctypes.CDLL, wrap: Callable[[], object]) -> None:
    """Call `wrap` for each library of custom ops, before Paddle registers its ops and after."""
    modules = [sys.modules["paddle.base.core"], sys.modules["paddle.base.libpaddle"]]
    load = getattr(modules[0], LOADER)
    library.opgate_open_library.restype = ctypes.c_char_p

    def load_and_wrap(path: str) -> Any:
        # Paddle has its own rules for a name without a folder.
        if isinstance(path, str) and os.sep in path:
            error = library.opgate_open_library(os.fsencode(path))
            if error:
                raise RuntimeError(error.decode(errors="replace"))
            wrap()
        names = load(path)
        wrap()
        return names

    for module in modules:
        setattr(module, LOADER, load_and_wrap)
