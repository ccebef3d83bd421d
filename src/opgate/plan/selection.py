"""Narrows a suite's jobs to what the backend claims and the user asked for."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from opgate.model import Cell, DType, Filter, Job, matches, unknown
from opgate.model.custom_ops import unknown_op
from opgate.model.errors import SelectionError
from opgate.model.patterns import is_glob
from opgate.results.manifest import Platform, Selection

_ROUNDS_OF_NEW_TESTS = 3


def _filter_tests(jobs: Iterable[Job], wanted: Callable[[str, Cell | None], bool]) -> list[Job]:
    """Return the jobs with only their wanted tests. A job that has none left is dropped, unless the job is open."""
    kept = []
    for job in jobs:
        tests = {test: aim for test, aim in job.tests.items() if wanted(test, aim)}
        if tests or job.open:
            kept.append(replace(job, tests=tests))
    return kept


def keep(jobs: Iterable[Job], wanted: Callable[[Cell], bool]) -> list[Job]:
    """Return the jobs without the tests whose aim is not wanted."""
    return _filter_tests(jobs, lambda _, aim: aim is None or wanted(aim))


def narrow(jobs: Iterable[Job], selection: Selection, has_aims: Callable[[Job], bool]) -> tuple[Job, ...]:
    """Return the jobs and tests that a selection asks for.

    An open job stays if it may hold a selected test. It applies the filters itself once it knows its tests.
    """
    if selection.cells or selection.jobs:
        jobs = _touched(jobs, selection)

    prefixes = {re.split(r"[*?]", pattern.lower())[0] for pattern in selection.tests}
    selected = []
    for job in _filter_tests(jobs, Filter(selection.ops, tests=selection.tests).selects):
        if job.open:
            if prefixes and not _may_hold_test(job, prefixes):
                continue
            if selection.ops and not selection.by_baseline and not has_aims(job):
                continue
        selected.append(job)
    return tuple(selected)


def _touched(jobs: Iterable[Job], selection: Selection) -> list[Job]:
    """Return the jobs and tests that a change touches."""
    # On any backend: a card's kernel may fall back to the CPU's.
    kernels = {(cell.op, cell.dtype) for cell in selection.cells}
    also = set(selection.also)
    touched = []
    for job in jobs:
        if job.stand_in in selection.jobs or f"{job.suite}::*" in selection.jobs:
            touched.append(job)
        elif kernels:  # an open job stays: only a baseline can tell which kernels its tests enter
            touched += _filter_tests([job], lambda test, aim: not aim or (aim.op, aim.dtype) in kernels or test in also)
    return touched


def with_claimed_cells(selection: Selection, claims: Mapping[str, Sequence[DType]]) -> Selection:
    """Return a selection with the claimed cells that its globs stand for."""
    cells = set(selection.cells)
    for backend, pattern, dtype in selection.cells:
        if is_glob(pattern):
            cells.update(Cell(backend, op, dtype) for op in claims if dtype in claims[op] and matches(op, [pattern]))
    return replace(selection, cells=tuple(sorted(cells)))


def _may_hold_test(job: Job, prefixes: Iterable[str]) -> bool:
    """Return whether the id of a test in an open job could start with any of the lower-case prefixes."""
    job_prefix = f"{job.suite}::{job.target}".lower()
    return any(job_prefix.startswith(prefix) or prefix.startswith(job_prefix) for prefix in prefixes)


def repeated(jobs: Iterable[Job], new: Collection[str], repeat: int = 1) -> tuple[Job, ...]:
    """Return `repeat` rounds of the jobs, and at least three of each job that is named in `new`.

    A new test that fails once in three runs should do so before it is merged.
    """
    rounds = []
    for job in jobs:
        count = max(repeat, _ROUNDS_OF_NEW_TESTS if job.stand_in in new else 1)
        rounds.append(job)
        for number in range(2, count + 1):
            rounds.append(
                replace(job, round=number, tests={f"{test}#{number}": aim for test, aim in job.tests.items()})
            )
    return tuple(rounds)


def require_matches(
    selection: Selection, jobs: Sequence[Job], platforms: Sequence[Platform], by_baseline: bool
) -> None:
    """Refuse a filter that matches nothing: a misspelt filter must not pass for a green run."""
    claimed = {op for platform in platforms for op in platform.ops}
    tested_ops: set[str] = set()
    for job in jobs:
        tested_ops.update(aim.op for aim in job.tests.values() if aim)
    for pattern in selection.ops:
        if _matches_any(pattern, claimed if by_baseline else tested_ops):
            continue
        if _matches_any(pattern, claimed):
            raise SelectionError(f"--op {pattern} matches no test of these sessions; `opgate plan` lists the others")
        problem = unknown("op", pattern, sorted(claimed))
        for platform in platforms:
            if platform.build and not platform.declared:  # loading an op does not add it to declared claims
                problem = unknown_op(pattern, claimed, platform.build.framework)
        raise SelectionError(f"--op matches nothing: {problem}")
    for pattern in selection.tests:
        if not any(_matches_any(pattern, job.tests) for job in jobs):
            raise SelectionError(f"--test {pattern} matches no test of these sessions; copy an id from junit.xml")


def _matches_any(pattern: str, names: Iterable[str]) -> bool:
    return any(matches(name, [pattern]) for name in names)
