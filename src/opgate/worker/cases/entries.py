"""Finds the few built-in entries that a job or a filtered run needs, without making the cases of the others."""

import re
from collections.abc import Sequence
from functools import cache

from opgate.catalog import Op
from opgate.catalog.load import built_in
from opgate.model import Filter, matches
from opgate.worker.runner import Runner

_ENTRY_IN_ID = re.compile(r"::(\w+)\[")


@cache
def built_in_by_name() -> dict[str, list[Op]]:
    """Return the built-in entries of each job. A forked job that looked at every entry would copy all their pages."""
    by_name: dict[str, list[Op]] = {}
    for op in built_in():
        by_name.setdefault(op.name, []).append(op)
    return by_name


def wanted_entries(runner: Runner, wanted: Filter) -> list[Op]:
    """Return the built-in entries of which a filter may select a case."""
    names = _names_in(wanted.tests)
    entries = [op for op in built_in() if matches(op.name, names) or matches(f"{op.name}_grad", names)]
    if not wanted.ops:
        return entries
    patterns = tuple(wanted.ops)
    # The target of a pattern is the kernel that it is fused into.
    return [op for op in entries if op.pattern or has_kernel(runner, op, patterns)]


def _names_in(patterns: Sequence[str]) -> tuple[str, ...]:
    """Return the names that some globs of test ids spell out, as `*::tanh[*` does, or `*` if one of them does not."""
    found = [_ENTRY_IN_ID.search(pattern) for pattern in patterns]
    return tuple({named[1] if named else "*" for named in found}) or ("*",)


def has_kernel(runner: Runner, op: Op, patterns: Sequence[str]) -> bool:
    """Return whether some globs match the kernel of an entry, or that of its gradient."""
    return any(matches(runner.kernel(op, gradient) or op.name, patterns) for gradient in (False, True))
