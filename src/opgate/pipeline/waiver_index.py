"""Finds the waivers that select a test, in a time that does not grow with their number."""

import datetime
from collections.abc import Sequence
from typing import NamedTuple

from opgate.model import Cell, Failure, Result
from opgate.model.cause import cause_of
from opgate.model.error_size import has_grown
from opgate.pipeline.glob_index import GlobIndex
from opgate.pipeline.waivers import Waiver
from opgate.results.manifest import Manifest


class Subject(NamedTuple):
    """What a waiver's selectors are held against."""

    backend: str
    version: str
    session: str
    test: str
    aim: Cell | None
    other_ids: tuple[str, ...] = ()
    """The test's id in its first round, and the id that its own tool gave it."""

    @classmethod
    def of(cls, result: Result, manifest: Manifest | None) -> "Subject":
        """Return the subject of a result of a session, or of another tool's report."""
        backend = manifest.spec.backend if manifest else ""
        if result.aim:  # a rehearsal's cases aim at the cpu backend, whose waivers apply
            backend = result.aim.backend
        other_ids = tuple({result.name, result.reported_as} - {result.test, ""})
        if manifest is None:
            return cls(backend, "", result.suite, result.test, result.aim, other_ids)
        return cls(backend, manifest.platform.version, manifest.spec.session, result.test, result.aim, other_ids)


class WaiverIndex:
    """The waivers that are in force today."""

    def __init__(self, waivers: Sequence[Waiver]) -> None:
        today = datetime.date.today()
        self.current = [waiver for waiver in waivers if not waiver.expired(today)]
        self._by_test = GlobIndex()
        self._by_op = GlobIndex()
        self._for_any_test: set[int] = set()
        self._for_any_op: set[int] = set()
        for position, waiver in enumerate(self.current):
            for pattern in waiver.test:
                self._by_test.add(pattern, position, waiver.exact)
            for pattern in waiver.op:
                self._by_op.add(pattern, position)
            if not waiver.test:
                self._for_any_test.add(position)
            if not waiver.op:
                self._for_any_op.add(position)

    def selecting(self, subject: Subject) -> list[Waiver]:
        """Return the waivers whose selectors all match, in the order of their file."""
        by_op = [self._for_any_op]
        if subject.aim:
            by_op += self._by_op.find(subject.aim.op)
        positions: set[int] = set()
        by_test = [self._for_any_test, *self._by_test.find(subject.test)]
        for test in subject.other_ids:
            by_test += self._by_test.find(test)
        for with_test in by_test:
            for with_op in by_op:
                positions |= with_test & with_op

        selected = []
        for position in sorted(positions):
            waiver = self.current[position]
            has_dtype = not waiver.dtype or (subject.aim is not None and subject.aim.dtype in waiver.dtype)
            if has_dtype and waiver.applies(subject.backend, subject.version, subject.session):
                selected.append(waiver)
        return selected


def covering(waivers: Sequence[Waiver], failure: Failure, result: Result) -> list[Waiver]:
    """Return the first waiver for each part of a result's failure, or none at all if a part has none."""
    if any(waiver.cause for waiver in waivers):
        cause = cause_of(result)
        waivers = [waiver for waiver in waivers if waiver.has_cause(cause)]
    found = []
    for part in failure.parts():
        size = None if result.lacks_signature else result.error_size(part)
        for waiver in waivers:
            covers = any(waiver.covers(spelling, result.lacks_signature) for spelling in result.spellings(part))
            if covers and not has_grown(size, waiver.known_error):
                found.append(waiver)
                break
        else:
            return []
    return found
