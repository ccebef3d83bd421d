"""Finds the kernels whose recorded calls were not all replayed. Other tests say nothing of those very calls."""

from collections import defaultdict

from opgate.gate.facts import Facts
from opgate.model import matches
from opgate.results.manifest import Selection
from opgate.results.packed import unpack
from opgate.traces.needs import Kernel, replay_name


class Replays:
    """What one suite has replayed on one backend."""

    def __init__(self, facts: Facts, backend: str, suite: str) -> None:
        self._suite = suite
        self._limit = facts.pipeline.suite(suite).max_replays()
        self._names: dict[Kernel, set[str]] = defaultdict(set)
        self._in_part: set[Kernel] = set()
        for session in facts.sessions:
            spec = session.manifest.spec
            jobs = [job for job in session.folder.jobs() if job.suite == suite] if spec.backend == backend else []
            if not jobs:
                continue
            tests = (
                unpack(facts.outcomes.passed[spec.session].packed()) if spec.session in facts.outcomes.passed else ()
            )
            passed = {replay_name(test) for test in tests if test.startswith(f"{suite}::")}
            lacks_shards = spec.session in facts.scope.missing_shards  # they may hold the op's variants
            for job in jobs:
                for test, aim in job.tests.items():
                    if aim is None:
                        continue
                    kernel = (aim.op, aim.dtype)
                    self._names[kernel].add(replay_name(test))
                    is_selected = self._selects_all(spec.selection, job.stand_in, kernel)
                    if lacks_shards or not is_selected or replay_name(test) not in passed:
                        self._in_part.add(kernel)

    def cover(self, kernel: Kernel, calls: int) -> bool:
        """Return whether each distinct call of a kernel has passed its replay. `calls` counts equal calls too."""
        replayed = len(self._names.get(kernel, ()))
        may_be_cut = self._limit is not None and self._limit <= replayed < calls
        return replayed > 0 and kernel not in self._in_part and not may_be_cut

    def _selects_all(self, selection: Selection, job: str, kernel: Kernel) -> bool:
        # No glob names a NUL, so one that matches here takes every id of the job.
        if selection.tests and not matches(f"{job}[\0]", selection.tests):
            return False
        if not (selection.cells or selection.jobs) or {job, f"{self._suite}::*"}.intersection(selection.jobs):
            return True
        return any((cell.op, cell.dtype) == kernel for cell in selection.cells)
