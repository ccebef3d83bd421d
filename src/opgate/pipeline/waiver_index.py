"""Finds the waivers that select a test, without matching each of them."""

import datetime
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from opgate.model import Cell, Failure, Result
from opgate.model.cause import cause_of
from opgate.model.error_size import has_grown
from opgate.model.patterns import is_glob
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
        self._by_name: dict[str, list[int]] = defaultdict(list)
        """The positions of the waivers that name an op or a test in full."""
        self._by_literal: dict[str, list[int]] = defaultdict(list)
        """Those of the others, by the longest text between a glob's wildcards."""
        for position, waiver in enumerate(self.current):
            patterns = waiver.test if waiver.exact else waiver.op
            for pattern in patterns or waiver.test or ("*",):
                if is_glob(pattern):
                    self._by_literal[max(re.split(r"[*?]", pattern.lower()), key=len)].append(position)
                else:
                    self._by_name[pattern.lower()].append(position)

    def selecting(self, subject: Subject) -> list[Waiver]:
        """Return the waivers whose selectors all match, in the order of their file."""
        tests = (subject.test, *subject.other_ids)
        names = [name.lower() for name in (*tests, subject.aim.op if subject.aim else "")]
        positions: set[int] = set()
        for name in names:
            positions.update(self._by_name.get(name, ()))
        text = " ".join(names)
        for literal in filter(text.__contains__, self._by_literal):
            positions.update(self._by_literal[literal])

        selected = []
        for position in sorted(positions):
            waiver = self.current[position]
            applies = waiver.applies(subject.backend, subject.version, subject.session)
            if applies and any(waiver.filter.selects(test, subject.aim) for test in tests):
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
