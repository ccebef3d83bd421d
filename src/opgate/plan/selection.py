"""Narrows a suite's jobs to what the backend claims and the user asked for."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

from opgate.model import Cell, Filter, Job, UsageError, matches, unknown
from opgate.results.manifest import Selection


def _only(jobs: Iterable[Job], wanted: Callable[[str, Cell | None], bool]) -> list[Job]:
    narrowed = (replace(job, tests={test: aim for test, aim in job.tests.items() if wanted(test, aim)}) for job in jobs)
    return [job for job in narrowed if job.tests or job.open]


def keep(jobs: Iterable[Job], wanted: Callable[[Cell], bool]) -> list[Job]:
    """The jobs without the tests whose aim is not wanted."""
    return _only(jobs, lambda _, aim: aim is None or wanted(aim))


def narrow(jobs: Iterable[Job], selection: Selection, has_aims: Callable[[Job], bool]) -> tuple[Job, ...]:
    """An open job stays if it may hold a selected test. It applies the filters itself once it knows its tests."""
    starts = {re.split(r"[*?]", pattern.lower())[0] for pattern in selection.tests}

    wanted = Filter(selection.ops, tests=selection.tests).selects

    def may_match(job: Job) -> bool:
        own = f"{job.suite}::{job.target}".lower()
        by_id = not starts or any(own.startswith(start) or start.startswith(own) for start in starts)
        return by_id and (not selection.ops or has_aims(job))

    if selection.cells or selection.jobs:
        # Which kernels an existing test enters is not known before it runs, so a changed kernel selects them all.
        touched = keep(jobs, set(selection.cells).__contains__)
        jobs = (job for job in touched if selection.cells or job.stand_in in selection.jobs)
    return tuple(job for job in _only(jobs, wanted) if not job.open or may_match(job))


def repeated(jobs: Iterable[Job], new: Collection[str]) -> tuple[Job, ...]:
    """A new test that fails once in three runs should do so before it is merged."""
    return tuple(replace(job, round=n) for job in jobs for n in ((1, 2, 3) if job.stand_in in new else (1,)))


def require_matches(selection: Selection, jobs: Sequence[Job], claimed: Collection[str]) -> None:
    """Refuse a filter that matches nothing: a misspelt one must not pass for a green run."""
    ops = {aim.op for job in jobs for aim in job.tests.values() if aim}
    for pattern in selection.ops:
        if any(matches(op, [pattern]) for op in ops):
            continue
        if any(matches(op, [pattern]) for op in claimed):
            raise UsageError(f"--op {pattern} matches no test of these sessions; `opgate plan` lists the others")
        raise UsageError(f"--op matches nothing: {unknown('op', pattern, sorted(claimed))}")
    for pattern in selection.tests:
        if not any(matches(test, [pattern]) for job in jobs for test in job.tests):
            raise UsageError(f"--test {pattern} matches no test of these sessions; copy an id from junit.xml")
