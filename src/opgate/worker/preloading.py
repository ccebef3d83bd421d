"""Imports a suite's `preload` modules."""

import importlib
import shlex
import sys
from collections.abc import Sequence

from opgate.model import UsageError


def import_all(modules: Sequence[str], path_fix: str) -> None:
    """Import some modules, or say which one fails and what to do. `path_fix` is for a module that is not found."""
    for module in modules:
        try:
            importlib.import_module(module)
        except Exception as error:
            missing = (error.name or "").partition(".")[0] if isinstance(error, ModuleNotFoundError) else ""
            if missing == module.partition(".")[0]:
                fix = path_fix
            elif missing:
                fix = f"install {missing} for {shlex.quote(sys.executable)}, or take {module} out of `preload`"
            else:
                fix = f"correct {module}, or take it out of `preload`"
            raise UsageError(f"the `preload` of {module} fails ({type(error).__name__}: {error}); {fix}") from error
