"""Collects the checks of the running test."""

from __future__ import annotations

import ast
import contextlib
import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import FrameType
from typing import Any

from opgate.model.checks import Check, CheckKind, Checks
from opgate.worker.existing.checks import op_tests
from opgate.worker.existing.checks.formulas import Formula, is_round
from opgate.worker.existing.checks.stack import Place, place_of

Expressions = Callable[[FrameType], Iterable[ast.expr]]
"""Finds the expressions that give a check its bounds, in the innermost frame of the project's code."""


class Recorder:
    """The checks of one run of a test, by their place in the code."""

    def __init__(self) -> None:
        self.is_on = False
        # Recording must stand aside while `torch.compile` traces a test, or it would break the graph.
        compiler = getattr(sys.modules.get("torch"), "compiler", None)
        self.is_compiling: Callable[[], bool] = getattr(compiler, "is_compiling", lambda: False)
        self.exemptions: set[str] = set()
        self._made: dict[object, Check] = {}
        self._formulas: dict[object, Formula] = {}

    def begin(self) -> None:
        """Forget the last test, and start recording."""
        self.is_on = True
        self.exemptions = set()
        self._made = {}

    def end(self) -> Checks:
        """Stop recording, and return what was recorded."""
        self.is_on = False
        return Checks(tuple(self._made.values()), frozenset(self.exemptions))

    def add(self, check: Check, caller: FrameType, expressions: Expressions) -> None:
        """Record a check. One that is made again at the same place counts once."""
        place = place_of(caller)
        if place is None:
            return
        self.exemptions.update(op_tests.skipped_outputs(place.frames))
        formula = self._digest(check, place, expressions)
        if formula:
            key = (place.key, formula)
            check = replace(check, formula=formula)
            self._made[key] = max(check, self._made.get(key, check))
        else:
            self._made[place.key, check] = check

    def _digest(self, check: Check, place: Place, expressions: Expressions) -> str:
        """Return the digest of a bound's formula, or nothing for a bound that is the same in every run."""
        if not place.frames:
            return ""
        key = (place.key, check.kind)
        if key not in self._formulas:
            self._formulas[key] = Formula([], place.frames)
            with contextlib.suppress(SyntaxError, ValueError, RecursionError):  # the file may have changed
                self._formulas[key] = Formula(expressions(place.frames[0]), place.frames)
        formula = self._formulas[key]
        if formula.reads_data or not is_round(check.absolute) or not is_round(check.relative):
            return formula.digest()
        return ""


def as_number(bound: Any, kind: CheckKind = CheckKind.WITHIN) -> float:
    """Return the loosest number in a bound, or raise TypeError. No kernel of the framework is run."""
    loosest = max if kind is CheckKind.WITHIN else min
    if isinstance(bound, list | tuple):
        return loosest(as_number(element, kind) for element in bound)
    package = type(bound).__module__.partition(".")[0]
    if package in ("torch", "paddle"):
        return 0.0  # reading a tensor could run a kernel
    if package == "numpy":
        bound = getattr(bound, loosest.__name__)().item()
    if not isinstance(bound, int | float) and package not in ("decimal", "fractions"):
        raise TypeError(type(bound))
    number = float(bound)
    return 0.0 if math.isnan(number) else number
