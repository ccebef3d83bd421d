"""Finds the entries: the built-in families, and a pipeline's own modules."""

import importlib
import pkgutil
import runpy
from collections.abc import Iterable
from dataclasses import replace
from functools import cache

from opgate.catalog import ops
from opgate.catalog.entry import Op
from opgate.model import DType, UsageError

NOTHING_TO_CHECK = dict.fromkeys(["empty", "empty_like"], "any values are right for its output")
"""Kernels that are left out of a backend's claims, with the reason."""


@cache
def built_in() -> tuple[Op, ...]:
    modules = (importlib.import_module(f"{ops.__name__}.{each.name}") for each in pkgutil.iter_modules(ops.__path__))
    return tuple(op for module in modules for op in module.OPS)


def entries(modules: Iterable[str]) -> list[Op]:
    return [*built_in(), *own_entries(modules)]


def own_entries(modules: Iterable[str]) -> list[Op]:
    return [op for path in modules for op in _own(path)]


@cache
def _own(path: str) -> list[Op]:
    try:
        found = runpy.run_path(path).get("OPS")
    except Exception as error:
        raise UsageError(f"cannot load the op module {path}: {error!r}") from error
    if not isinstance(found, list | tuple) or not found or not all(isinstance(each, Op) for each in found):
        raise UsageError(f"the op module {path} has no entries; give it a list `OPS = [Op(...), ...]`")
    for op in found:
        if not op.samples or not op.dtypes:
            raise UsageError(f"{op.name} in the op module {path} would never run; give it samples and dtypes")
    try:
        return [replace(op, dtypes=[DType.parse(str(each)) for each in op.dtypes]) for op in found]
    except UsageError as error:
        raise UsageError(f"the op module {path}: {error}") from None
