"""What the last run left in a session's folder, for --resume and --last-failed."""

import contextlib
import logging
import os
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import msgspec

from opgate.junit.session import SessionFolder
from opgate.model import FindingKind
from opgate.model.access import Access, AccessKind
from opgate.model.secrets import redact
from opgate.results import files
from opgate.results.journal import Journal, ResultRecorded
from opgate.results.manifest import Manifest, Remark, SessionSpec, SessionStatus
from opgate.run.resuming.accesses import append_accesses, observed_jobs, own_logs, read_accesses
from opgate.run.resuming.changed_inputs import changed_plan, changed_read

log = logging.getLogger(__name__)


def failed_tests(folder: Path) -> tuple[str, ...]:
    """Return the `--test` patterns of the tests that failed or fell back last time."""
    previous = _open(folder)
    if previous is None:
        return ()
    return tuple(previous.manifest.pattern(result.test) for result in previous.results() if result.fault)


def last_spec(folder: Path) -> SessionSpec | None:
    """Return what the last run was asked for, such as its seed, if it left results."""
    previous = _open(folder)
    return previous.manifest.spec if previous else None


def failures_in_open_jobs(folder: Path) -> list[ResultRecorded]:
    """Return last time's failures of the tests whose ids are known only once their job runs, and so may change."""
    previous = _open(folder)
    if previous is None:
        return []
    collected = Journal(folder / files.JOURNAL).collected  # an interrupted session's manifest lacks these
    job_ids: dict[str, str] = {}
    for job in previous.manifest.jobs:
        if job.open:
            job_ids.update(dict.fromkeys(job.tests | collected[job.id], job.id))
            job_ids.pop(job.stand_in + job.suffix, None)  # a whole job that is mended has no result of its own
    failures = [result for result in previous.results() if result.fault and result.test in job_ids]
    return [ResultRecorded(job_ids[result.test], result) for result in failures]


def note_own_logs(folder: Path) -> None:
    """Write down where this run's output goes, so that a resumed run does not take that for a changed input."""
    append_accesses(folder / files.ACCESSES, (Access("", AccessKind.WROTE, redact(path)) for path in own_logs()))


def outputs(out: Path) -> set[str]:
    """Return the real paths of the files that opgate or a test has written. Sessions may share their folders."""
    paths = set(own_logs())
    for log_file in out.glob(f"*/{files.ACCESSES}"):
        paths.update(access.path for access in read_accesses(log_file) if access.kind is AccessKind.WROTE)
    return set(map(os.path.realpath, paths))


def resumable(folder: Path, planned: Manifest, written: Collection[str]) -> Manifest | None:
    """Return the manifest that a resumed run goes on from, or None if no result in the folder still holds.

    The manifest is a finished one if nothing is left to do. A job whose files nobody saw loses its results.
    """
    if planned.progress.status is not SessionStatus.STARTED:
        return None
    session = planned.spec.session
    previous = _open(folder)
    accesses = read_accesses(folder / files.ACCESSES)
    kept = observed_jobs(accesses)
    reads = [access for access in accesses if access.job in kept]
    difference = _difference(previous, planned, reads, written) if previous else "there are no results"
    if previous is None or difference:
        log.info("%s runs from its start, because %s", session, difference)
        return None
    progress = previous.manifest.progress
    unseen = {job.id for job in planned.jobs} - kept
    if progress.status is not SessionStatus.STARTED and not progress.unfinished and not unseen:
        return _noted(replace(previous.manifest, fingerprint=planned.fingerprint)) if previous.junit else None
    dropped = _keep_jobs(folder / files.JOURNAL, kept)
    if dropped:
        log.info("%s runs %d job(s) again, because they start programs whose files opgate cannot see", session, dropped)
    return _noted(planned)


def _open(folder: Path) -> SessionFolder | None:
    try:
        return SessionFolder(folder, Manifest.read(folder))
    except files.DamagedError:
        return None


def _difference(
    previous: SessionFolder, planned: Manifest, reads: Collection[Access], written: Collection[str]
) -> str | None:
    """Return why an earlier run's results may no longer hold, or None if all that decided them is unchanged."""
    own_files = [previous.path / name for name in (files.MANIFEST, files.JOURNAL, files.ACCESSES)]
    last_ran = max(path.stat().st_mtime_ns for path in own_files if path.exists())
    difference = changed_plan(previous.manifest, planned, written) or changed_read(reads, written, last_ran)
    if difference is None and not reads:
        return "opgate has not seen which files its jobs read, as with any command"
    return difference


def _keep_jobs(journal: Path, kept: Collection[str]) -> int:
    """Take all other jobs out of a journal, and return how many those were."""
    lines = []
    dropped = set()
    for line in journal.read_bytes().splitlines() if journal.exists() else ():
        with contextlib.suppress(ValueError):  # a kill cut the line short
            job = msgspec.json.decode(line)["job"]
            if job in kept:
                lines.append(line)
            else:
                dropped.add(job)
    with files.replacing(journal) as file:
        file.write(b"\n".join(lines))
    return len(dropped)


def _noted(manifest: Manifest) -> Manifest:
    message = (
        f"{manifest.spec.session} keeps results of an earlier run. Outside its suites' folders, only the files that "
        "Python code opened were checked for changes"
    )
    remarks = dict.fromkeys((*manifest.progress.remarks, Remark(FindingKind.RESUMED, message)))
    return replace(manifest, progress=replace(manifest.progress, remarks=tuple(remarks)))
