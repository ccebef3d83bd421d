"""Applies a backend's `modes` and `gradients` to cases."""

import re
from collections.abc import Collection
from dataclasses import replace

from opgate.engine.case import Case
from opgate.model import UsageError
from opgate.model.narrowing import Narrowing

_GRADIENT_KERNEL = re.compile(r"_grad$|_backward(_|$)")


def narrowed(case: Case, narrowing: Narrowing) -> Case | None:
    """Return a case with only the backend's modes, or None if it is left out."""
    if not narrowing.gradients and (case.call.wanted or _GRADIENT_KERNEL.search(case.target.op)):
        return None
    modes = [case.mode, *case.other_modes]
    kept = [mode for mode in modes if not narrowing.modes or mode.name in narrowing.modes]
    if kept == modes:
        return case
    if len(kept) < 2:  # it has lost its one mode, or has nothing left to compare
        return None
    evidence = replace(case.evidence, mode=" ".join(mode.name for mode in kept))
    return replace(case, mode=kept[0], other_modes=kept[1:], evidence=evidence)


def check_modes(narrowing: Narrowing, known: Collection[str], backend: str) -> None:
    """Raise `UsageError` if a backend's `modes` has a name that its runner does not know."""
    for name in narrowing.modes:
        if name not in known:
            raise UsageError(f"`modes` of {backend} has the unknown mode {name!r}; use any of {', '.join(known)}")
