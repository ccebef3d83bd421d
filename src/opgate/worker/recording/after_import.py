"""Calls a function once a package has been imported. It uses nothing of opgate, so any interpreter can load it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def after_import(package: str, then: Callable[[str], None]) -> None:
    """Call a function with a package's name, now if the package is imported, or else as soon as it is."""
    if package in sys.modules:
        then(package)
    else:
        sys.meta_path.insert(0, _AfterImport(package, then))


class _AfterImport:
    """An import hook that calls a function once a package has been imported."""

    def __init__(self, package: str, then: Callable[[str], None]) -> None:
        self._package = package
        self._then = then
        self._is_searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Return the package's own spec, with a loader that goes on to the function."""
        if name != self._package or self._is_searching:
            return None
        self._is_searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._is_searching = False
        if spec is None or spec.origin is None:
            return None
        loader: Any = spec.loader
        execute = loader.exec_module

        def execute_and_go_on(module: ModuleType) -> None:
            execute(module)
            self._then(name)

        loader.exec_module = execute_and_go_on
        return spec
