"""Finds out how much of a plain function's work the framework's own ops do."""

import math
from contextlib import suppress
from dataclasses import replace

from opgate.engine.call import Call
from opgate.engine.case import Case
from opgate.engine.mode import FrameworkWork, Prepared
from opgate.engine.witness import Route, Sighting, Witness
from opgate.model import Evidence

MAX_ELEMENTS = 1 << 15
"""A larger call is not made again."""


class Delegation:
    """Follows each call of one case. A function may hand only some sizes to the framework."""

    def __init__(self) -> None:
        self._calls: dict[Call, Prepared] = {}

    def noting_calls(self, case: Case) -> Case:
        """Return a case whose mode notes each call that a check makes."""
        self._calls[case.call] = case.mode.prepare(case.call)

        def prepare(call: Call) -> Prepared:
            prepared = case.mode.prepare(call)
            if sum(map(math.prod, call.shapes)) <= MAX_ELEMENTS:
                self._calls[call] = prepared
            return prepared

        return replace(case, mode=replace(case.mode, prepare=prepare))

    def follow(self, case: Case, evidence: Evidence, witness: Witness | None, seen: set[Sighting]) -> Evidence:
        """Return a passing case's evidence with what the framework did. Work on the host makes `seen` a fallback."""
        works: list[FrameworkWork] = []
        for prepared in self._calls.values():
            with suppress(Exception):  # as for a size that the function refuses
                works.append(prepared.framework_work(witness))
        if any(work.is_on_host for work in works):
            seen.discard(Sighting(case.target))
            seen.add(Sighting(case.target, Route.FALLBACK))
        called = sorted({op for work in works for op in work.called})
        return replace(evidence, called=tuple(called), delegated=any(work.did_all for work in works))
