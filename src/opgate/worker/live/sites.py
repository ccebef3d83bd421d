"""Finds where in a model a call is made, from Python's stack. It sets no hooks, which could change the model."""

from __future__ import annotations

import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

from opgate.model.comparison import Site

NamedModules = Callable[[Any], Iterable[tuple[str, Any]]]


class Sites:
    """`package` is the framework's module, whose own lines are passed over, as are those in the files `helpers`."""

    def __init__(self, package: Any, module_class: type, named_modules: NamedModules, *helpers: str) -> None:
        self._passed_over = (f"{Path(package.__file__).parent}/", f"{Path(__file__).parents[2]}/", "<", *helpers)
        self._standard_library = sysconfig.get_path("stdlib")
        self._module_class = module_class
        self._named_modules = named_modules
        self._paths: WeakKeyDictionary[Any, dict[int, str]] = WeakKeyDictionary()
        """For each outermost module, the path of each part by its id."""

    def here(self) -> Site:
        """Return the innermost module that is running, and the innermost line outside the framework."""
        return self.at(sys._getframe(1))

    def at(self, innermost: FrameType, methods: tuple[str, ...] = ("forward",)) -> Site:
        """Do as `here` does, for the stack of any thread. A module is running while one of its `methods` is."""
        place = None
        modules: list[tuple[Any, FrameType]] = []
        for frame in _frames(innermost):
            code = frame.f_code
            if place is None and not code.co_filename.startswith(self._passed_over) and not self._is_python(frame):
                place = frame
            if code.co_name in methods and code.co_argcount:
                module = frame.f_locals.get(code.co_varnames[0])
                if isinstance(module, self._module_class):
                    modules.append((module, frame))
        path = self._path(modules) if modules else ""
        return Site(path, place.f_code.co_filename, place.f_lineno) if place else Site(path)

    def with_parameter(self, site: Site) -> Site:
        """Return a site outside any module with the path of the parameter that an optimiser is stepping."""
        if site.module:
            return site
        paths = {id(value): path for model in list(self._paths) for path, value in model.named_parameters()}
        for frame in _frames(sys._getframe(1)):
            if frame.f_code.co_filename.startswith(self._passed_over[0]):
                stepped = frame.f_locals.get("param", frame.f_locals.get("param_and_grad"))
                stepped = stepped[0] if isinstance(stepped, tuple) else stepped
                if id(stepped) in paths:
                    return replace(site, module=paths[id(stepped)])
        return site

    def is_in_a_module(self) -> bool:
        """Return whether some module's `forward` is running, as it is when a backward pass computes one again."""
        return any(frame.f_code.co_name == "forward" for frame in _frames(sys._getframe(1)))

    def _is_python(self, frame: FrameType) -> bool:
        path = frame.f_code.co_filename
        return path.startswith(self._standard_library) and "-packages/" not in path

    def _path(self, modules: list[tuple[Any, FrameType]]) -> str:
        """Return the path of the innermost module that is a part of the model. A helper may belong to none."""
        outermost, frame = modules[-1]
        if type(outermost).__hash__ is None:  # as for a dataclass
            paths = self._paths_in(outermost, frame)
        elif (paths := self._paths.get(outermost, {})) == {}:
            paths = self._paths[outermost] = self._paths_in(outermost, frame)
        path = next(paths[id(module)] for module, _ in modules if id(module) in paths)
        return path or type(outermost).__name__

    def _paths_in(self, outermost: Any, frame: FrameType) -> dict[int, str]:
        """Return the paths in the largest model that a caller names. A script may call a model's parts one by one."""
        models = [outermost]
        for caller in _frames(frame):
            values = [*caller.f_locals.values(), *caller.f_globals.values()]
            models += [value for value in values if issubclass(type(value), self._module_class)]
        paths = [{id(part): path for path, part in self._named_modules(model)} for model in models]
        return max((by_id for by_id in paths if id(outermost) in by_id), key=len)


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back
