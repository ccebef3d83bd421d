"""Narrows a run to the tests that enter the selected kernels, as far as a baseline knows what each test enters.

A test also enters what a shared fixture or the import of its file does. It always runs if it is new, if its file or a
module that this imports has changed, or if it crashed, timed out or ran another process, whose kernels no witness sees.
"""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cache

from opgate.model import Cell, Job, matches
from opgate.model.job import without_round
from opgate.pipeline.pipeline import Session
from opgate.results.entered import EnteredKernels
from opgate.results.manifest import Manifest, Platform, Selection
from opgate.results.plan import Change

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class KnownTests:
    """What a baseline knows of the tests. Without one, nothing is left out."""

    failed: Mapping[str, Mapping[str, Collection[str]]] = field(default_factory=dict)
    """By session and test, how each test failed."""
    entered: Mapping[str, EnteredKernels] = field(default_factory=dict)
    """By session."""
    platforms: Mapping[str, Platform] = field(default_factory=dict)
    """By backend."""
    ran_on: Callable[[str], bool] = lambda _commit: False
    """Whether the baseline ran on the framework's source as a commit has it."""

    def selection(self, session: Session, selection: Selection, change: Change | None) -> Selection:
        """Return a selection of kernels, with the cases that enter a changed one and are aimed elsewhere."""
        known = self.entered.get(session.name)
        if known is None or not (selection.cells or selection.ops):
            return selection
        also = []
        if selection.cells:
            enters = _enters(selection, change)
            files = {job.partition("::")[0] for job in known.files}
            for test, kernels in known.by_test():
                if test.partition("::")[0] not in files and kernels and enters(kernels):
                    also.append(without_round(test))
        return replace(selection, also=tuple(dict.fromkeys(also)), by_baseline=True)

    def narrowed(self, manifest: Manifest) -> list[Job]:
        """Return a session's jobs, less the existing tests that are known to enter no selected kernel."""
        spec = manifest.spec
        if not spec.selection.by_baseline or not manifest.jobs:
            return list(manifest.jobs)
        before = self.platforms.get(spec.backend, Platform())
        if {each.arch for each in before.devices} != {each.arch for each in manifest.platform.devices}:
            log.info("%s runs all of its existing tests, because the baseline is from another device", spec.session)
            return list(manifest.jobs)
        if spec.change and not self.ran_on(spec.change.since):
            log.info("%s runs all of its existing tests, because the baseline is of other source", spec.session)
            return list(manifest.jobs)

        known = self.entered[spec.session]
        # Some files make a test for each dtype that the build claims, and some tests skip until it claims theirs.
        has_same_claims = before.claims == manifest.platform.claims
        enters = _enters(spec.selection, spec.change)
        needed, spared = _by_file(known, lambda kernels: enters(kernels) or not (kernels or has_same_claims))
        jobs = []
        for job in manifest.jobs:
            file = known.files.get(job.id)
            is_unchanged = file and file.digest == job.digest and not matches(job.stand_in, spec.selection.jobs)
            if not file or not is_unchanged:
                jobs.append(job)
                continue
            left_out = [test.removesuffix(job.suffix) for test in spared[job.stand_in] if test.endswith(job.suffix)]
            is_needed = any(test.endswith(job.suffix) for test in needed[job.stand_in])
            if is_needed and spec.change:  # a test may check a result that another test of its file has left
                jobs.append(job)
            elif is_needed or not (file.is_whole and has_same_claims and left_out):
                jobs.append(replace(job, left_out=tuple(sorted(left_out))))
        left_count = len(manifest.jobs) - len(jobs)
        if left_count:
            log.info(
                "%s leaves out %d file(s) that entered no selected kernel in the baseline", spec.session, left_count
            )
        return jobs


def _enters(selection: Selection, change: Change | None) -> Callable[[frozenset[Cell]], bool]:
    """Return a test of whether some kernels hold a selected one, on any backend: a change may reroute a call."""
    added = {cell.op for cell in change.added} if change else set()

    @cache
    def is_selected(kernel: Cell) -> bool:
        if selection.ops and not matches(kernel.op, selection.ops):
            return False
        for cell in selection.cells:
            if matches(kernel.op, [cell.op]) and (cell.dtype is kernel.dtype or cell.op in added):
                return True
        return not selection.cells

    return lambda kernels: any(map(is_selected, kernels))


def _by_file(
    known: EnteredKernels, enters: Callable[[frozenset[Cell]], bool]
) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Return the tests that must run and those that need not, each by the id of their file."""
    needed: dict[str, set[str]] = defaultdict(set)
    spared: dict[str, set[str]] = defaultdict(set)
    for test, kernels in known.by_test():
        test = without_round(test)
        parts = test.split("::")
        file = "::".join(parts[:2]) if len(parts) > 2 else test.partition("@")[0]
        (needed if kernels is None or enters(kernels) else spared)[file].add(test)
    for file, tests in spared.items():
        tests -= needed[file]
    return needed, spared
