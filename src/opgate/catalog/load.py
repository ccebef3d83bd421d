"""Finds the entries: the built-in families, and a pipeline's own modules."""

import importlib
import pkgutil
import re
import runpy
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from opgate.catalog import ops
from opgate.catalog.entry import DEFAULT_DTYPES, Op, Source
from opgate.catalog.own_reference import OwnReference
from opgate.catalog.reach import has_own_backward, reaches
from opgate.catalog.vetting import described_error
from opgate.model import DType, UsageError

NOTHING_TO_CHECK = dict.fromkeys(
    ["empty", "empty_like", "empty_strided", "_make_dep_token"], "any values are right for its output"
)
"""Kernels that are never replayed. Unless an entry checks their layout, they are left out of a backend's claims."""


@cache
def built_in() -> tuple[Op, ...]:
    """Return the entries that come with opgate."""
    found: list[Op] = []
    for family in pkgutil.iter_modules(ops.__path__):
        module = importlib.import_module(f"{ops.__name__}.{family.name}")
        found.extend(_following_the_seed(op) if op.verify else op for op in module.OPS)
    return tuple(found)


def _following_the_seed(op: Op) -> Op:
    """The first sample of each built-in random op draws numbers, and has no seed of its own."""
    return replace(op, traits=replace(op.traits, follows_seed=True))


def own_entries(modules: Iterable[str]) -> list[Op]:
    """Return the entries of the op modules at the given paths."""
    found: list[Op] = []
    for path in modules:
        found.extend(_load_op_module(path))
    return found


@cache
def _run(path: str) -> dict[str, Any]:
    """Return a module's names. They are kept, since an op is unregistered once its `torch.library.Library` is gone."""
    sys.path.insert(0, str(Path(path).parent))  # as for a script
    return runpy.run_path(path)


@cache
def _load_op_module(path: str) -> list[Op]:
    try:
        found = _run(path).get("OPS")
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load the op module {path}: {described_error(error, path)}") from error
    if not isinstance(found, list | tuple) or not found or not all(isinstance(entry, Op) for entry in found):
        raise UsageError(f"the op module {path} has no entries; give it a list `OPS = [Op(...), ...]`")
    for op in found:
        if not isinstance(op.name, str) or not re.fullmatch(r"[\w:.-]+", op.name):
            raise UsageError(f"{op.name!r} in the op module {path} is no name for an entry; use letters, digits and _")
        if not callable(op.reference) or not (op.function is None or callable(op.function)):
            raise UsageError(f"{op.name} in the op module {path}: its reference and its `function` must be functions")
        if not op.samples or not op.dtypes:
            raise UsageError(f"{op.name} in the op module {path} would never run; give it samples and dtypes")
    try:
        names = [op.name for op in found]
        sources = [Source(path, position, name, names[:position].count(name)) for position, name in enumerate(names)]
        return list(map(_as_own, found, sources))
    except UsageError as error:
        raise UsageError(f"the op module {path}: {error}") from None


def _as_own(op: Op, source: Source) -> Op:
    """Return the entry with its source, with `DType` members for names, and with a reference that takes arrays."""
    if op.dtypes is not DEFAULT_DTYPES:
        names = [op.dtypes] if isinstance(op.dtypes, str) else op.dtypes
        op = replace(op, dtypes=[DType.parse(str(name).rpartition(".")[2]) for name in names])  # also `torch.float32`
    op = replace(op, source=source)
    if op.function and reaches(op.reference, op.function):
        raise UsageError(f"the reference of {op.name} calls its kernel; write one that computes the result itself")
    if op.function and op.grad is None:
        op = replace(op, grad=has_own_backward(op.function))
    return replace(op, reference=OwnReference(op))
