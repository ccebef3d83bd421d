"""Collects the checks of the running test."""

from __future__ import annotations

import ast
import builtins
import threading
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace
from types import FrameType, ModuleType

from opgate.model.checks import Check, Checks
from opgate.worker.existing.checks import op_tests
from opgate.worker.existing.checks.catching import may_fail
from opgate.worker.existing.checks.formulas import Formula, is_round
from opgate.worker.existing.checks.source import source_of
from opgate.worker.existing.checks.stack import Place, place_of

# Reading the stack costs far more than comparing two numbers, so a long loop is followed only this far.
MAX_REPEATS = 1000

Expressions = Callable[[FrameType], Iterable[ast.expr]]
"""Finds the expressions that give a check its bounds, in the innermost frame of the project's code."""


class Recorder:
    """The checks of one run of a test, by their place in the code."""

    def __init__(self) -> None:
        self.is_on = False
        self.in_helper: set[int] = set()
        """The threads that are inside a helper, whose own comparisons are no checks."""
        self.atol: Counter[float] = Counter()
        self.rtol: Counter[float] = Counter()
        """How often each tolerance was passed to a helper that format 1 knows. More would raise false alarms."""
        self.exemptions: set[str] = set()
        self._made: dict[object, Check] = {}
        self._shared: dict[str, dict[object, Check]] = defaultdict(dict)
        """By `Place.shared_by`."""
        self._repeats: Counter[object] = Counter()
        self._read: dict[object, tuple[Formula, str, bool]] = {}

    def begin(self) -> None:
        """Forget the last test, and start recording."""
        self.is_on = True
        self.exemptions = set()
        self.in_helper.clear()
        self.atol.clear()
        self.rtol.clear()
        self._made = {}
        self._repeats.clear()

    def end(self, uses: Iterable[str]) -> Checks:
        """Stop recording, and return the checks of the test and of the shared fixtures and the file that it `uses`."""
        self.is_on = False
        made = list(self._made.values())
        for name in uses:
            made += self._shared.get(name, {}).values()
        return Checks(tuple(made), frozenset(self.exemptions))

    def forget(self, fixture: str) -> None:
        """Forget the checks of a shared fixture that is set up anew."""
        self._shared.pop(fixture, None)

    def is_recording(self) -> bool:
        """Return whether a comparison that this thread makes now is a check."""
        return self.is_on and threading.get_ident() not in self.in_helper

    def add(self, check: Check, caller: FrameType, line: int, site: object, expressions: Expressions) -> None:
        """Record a check. One that is made again at the same place counts once."""
        outer = caller.f_back or caller
        repeat = (id(caller.f_code), site, id(outer.f_code), outer.f_lasti, check.absolute, check.relative)
        if self._repeats[repeat] >= MAX_REPEATS:
            return
        self._repeats[repeat] += 1
        place = place_of(caller, line, site)
        if place is None:
            return
        if not place.shared_by:
            self.exemptions.update(op_tests.skipped_outputs(place.frames))
        if (place.key, check.kind) not in self._read:
            self._read[place.key, check.kind] = _read_source(place, expressions)
        formula, subject, is_caught = self._read[place.key, check.kind]
        check = replace(check, subject=subject, may_fail=is_caught)
        made = self._shared[place.shared_by] if place.shared_by else self._made
        if check.is_unread or formula.reads_data or not is_round(check.absolute) or not is_round(check.relative):
            check = replace(check, formula=check.formula + formula.digest())
            made[place.key] = max(check, made.get(place.key, check))
        else:
            made[place.key, check] = check


def _read_source(place: Place, expressions: Expressions) -> tuple[Formula, str, bool]:
    """Return the formula of a check's bounds, a digest of the names that it compares, and whether it may fail."""
    if not place.frames:
        return Formula([], [], 0), "", False
    frame = place.frames[0]
    line = place.lines[0]
    bounds = list(expressions(frame))
    return Formula(bounds, place.frames, line), _subject(frame, line, bounds), may_fail(place.frames, place.lines)


def _subject(frame: FrameType, line: int, bounds: list[ast.expr]) -> str:
    names = _names(source_of(frame.f_code.co_filename).nodes_at(line))
    for bound in bounds:
        names -= _names(ast.walk(bound))
    words = [op_tests.compared_variable(frame)]
    for name in sorted(names - {"self", *vars(builtins)}):
        if not isinstance(frame.f_globals.get(name), ModuleType):
            words.append(name)
    return f"{zlib.crc32(' '.join(words).encode()) & 0xFFFF:04x}"


def _names(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in nodes if isinstance(node, ast.Name)}
