"""Finds the waiver for a result or a finding, and remembers which waivers were needed."""

import datetime
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from opgate.gate.verdict import Finding
from opgate.model import Failure, FindingKind, Result
from opgate.model.cause import cause_of
from opgate.model.error_size import spell
from opgate.pipeline.waiver_index import Subject, WaiverIndex, covering
from opgate.pipeline.waivers import DEFAULT_FAILS, Waiver
from opgate.results.manifest import Manifest


class Match(NamedTuple):
    """The waiver that applies, or else what those that select the subject were written for."""

    waiver: Waiver | None
    written_for: str = ""


class WaiverLookup:
    """The pipeline's waivers during one judgement."""

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        today = datetime.date.today()
        self.expired = [waiver for waiver in waivers if waiver.expired(today)]
        self._index = WaiverIndex(waivers)
        self._positions = {id(waiver): position for position, waiver in enumerate(waivers)}
        self._used: dict[int, Waiver] = {}
        """By identity: hashing a waiver reads all of its tests."""
        self._by_failed_test: dict[tuple[str, str], Waiver] = {}

    def for_failure(self, result: Result, failure: Failure, manifest: Manifest | None) -> Match:
        """Return the waiver for the failure of a result. Several waivers may share the parts of a failure."""
        selected = self._index.selecting(Subject.of(result, manifest))
        needed = covering(selected, failure, result)
        if not needed:
            for waiver in selected:
                if covering([replace(waiver, error="any")], failure, result):
                    return Match(None, f"{spell(waiver.known_error)}; if this is the same fault, correct its `error`")
                if covering([replace(waiver, error="any", cause="")], failure, result):
                    return Match(None, f"the cause '{waiver.cause}', not '{cause_of(result)}'")
        elif manifest:
            self._by_failed_test[manifest.spec.backend, result.name] = needed[0]
        return self._use(needed, selected)

    def of_failed_test(self, backend: str, tests: Sequence[str]) -> Waiver | None:
        """Return the waiver that has accepted a failure of one of a backend's tests, if there is one."""
        for test in tests:
            if (backend, test) in self._by_failed_test:
                return self._by_failed_test[backend, test]
        return None

    def for_finding(self, kind: FindingKind, subject: Subject) -> Match:
        """Return the waiver for a finding that is no test's failure."""
        selected = self._index.selecting(subject)
        return self._use([waiver for waiver in selected if waiver.accepts(kind)][:1], selected)

    def keeps_from_running(self, result: Result, manifest: Manifest | None) -> bool:
        """Return whether a `run: false` waiver selects a result."""
        selected = self._index.selecting(Subject.of(result, manifest))
        return self._use([waiver for waiver in selected if not waiver.run][:1], selected).waiver is not None

    def applied(self, finding: Finding, waiver: Waiver | None) -> Finding:
        """Return a finding with what its waiver says, if it has one."""
        if waiver is None:
            return finding
        words = {"waiver": waiver.reason, "owner": waiver.owner, "issue": waiver.issue}
        return msgspec.structs.replace(finding, waiver_position=self.position(waiver), **words)

    def position(self, waiver: Waiver) -> int:
        """Return where a waiver stands among all of the pipeline's."""
        return self._positions[id(waiver)]

    def used(self) -> list[Waiver]:
        """Return the waivers that have excused something so far."""
        return list(self._used.values())

    def unused(self) -> list[Waiver]:
        """Return the waivers that are in force and have excused nothing so far."""
        return [waiver for waiver in self._index.current if id(waiver) not in self._used]

    def _use(self, needed: Sequence[Waiver], selected: Sequence[Waiver]) -> Match:
        for waiver in needed:
            self._used[id(waiver)] = waiver
        if needed:
            return Match(needed[0])
        allowed: list[str] = []
        for waiver in selected:
            allowed += waiver.fails or DEFAULT_FAILS
        return Match(None, " or ".join(f"'{entry}'" for entry in dict.fromkeys(allowed)))
