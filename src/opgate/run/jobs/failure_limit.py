"""`--max-failures`: counts the failures that would block, and stops the run when there are enough."""

import threading
from collections.abc import Collection, Mapping

from opgate.model import Cell, Result
from opgate.model.blame import culprits
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.waiver_index import Subject, WaiverIndex, covering
from opgate.results.journal import Entry, ResultRecorded
from opgate.results.manifest import Manifest

STOPPED = "the run was stopped by --max-failures"


class FailureLimit:
    """One count for all the sessions of a run."""

    def __init__(
        self, pipeline: Pipeline, limit: int | None, old_failures: Mapping[str, Mapping[str, Collection[str]]]
    ) -> None:
        """`old_failures` are the baseline's, by session and test."""
        self.reached = threading.Event()
        self._limit = limit
        self._waivers = WaiverIndex(pipeline.waivers if limit else ())
        self._old_failures = old_failures
        self._failed: set[tuple[str, str]] = set()
        self._waived: set[Cell | None] = set()

    def count(self, entry: Entry, manifest: Manifest) -> None:
        """Take one entry of a session's journal."""
        if self._limit is None or not isinstance(entry, ResultRecorded):
            return
        result = entry.result
        session = manifest.spec.session
        if result.fault is None or str(result.fault) in self._old_failures.get(session, {}).get(result.name, ()):
            return
        subject = Subject.of(result, manifest)
        others = [*culprits(result), *result.evidence.suspects]
        if covering(self._waivers.selecting(subject), result.fault, result):
            self._waived.add(result.aim)
        elif self._waived.isdisjoint(others) and not any(self._may_waive(subject, cell, result) for cell in others):
            self._failed.add((session, " ".join(map(str, culprits(result))) or result.test))
        if len(self._failed) >= self._limit:
            self.reached.set()

    def _may_waive(self, subject: Subject, cell: Cell, result: Result) -> bool:
        """Return whether a failure is waived if it is another kernel's. Only the gate can tell whether it is."""
        assert result.fault
        return bool(covering(self._waivers.selecting(subject._replace(aim=cell)), result.fault, result))
