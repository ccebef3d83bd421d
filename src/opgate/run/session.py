"""One session: run its jobs side by side, and write its folder."""

import hashlib
import logging
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from opgate.junit.write import write_session
from opgate.model import Filter
from opgate.model.result import timestamp
from opgate.pipeline.pipeline import Pipeline
from opgate.results import files
from opgate.results.journal import Journal, ResultRecorded, TestsCollected
from opgate.results.manifest import Manifest, SessionStatus
from opgate.run import timings
from opgate.run.executors.base import Executor, Task, TaskReport
from opgate.run.jobs.failure_limit import STOPPED
from opgate.run.resuming.accesses import observed_jobs, read_accesses
from opgate.run.retries import retry_failures

SHOWN_REASONS = 3

log = logging.getLogger(__name__)


def run_jobs(
    pipeline: Pipeline, executor: Executor, manifest: Manifest, journal: Journal, slots: int, folder: Path
) -> Manifest:
    """Run the jobs that have not ended, retry what failed, and return the manifest with what there is to say."""
    remaining = [job for job in manifest.jobs if job.id not in journal.ended]
    access_log = str((folder / files.ACCESSES).absolute())
    tasks = [
        Task(manifest, job, access_log=access_log) for job in timings.longest_first(manifest.spec.session, remaining)
    ]

    def run(task: Task) -> TaskReport:
        return TaskReport(STOPPED) if journal.stop.is_set() else executor.run(task, journal)

    with ThreadPoolExecutor(slots) as pool:
        try:
            reports = list(pool.map(run, tasks))
        except BaseException:
            journal.close()
            pool.shutdown(wait=False, cancel_futures=True)
            executor.close()
            raise
    remarks = list(manifest.progress.remarks)
    for report in reports:
        remarks += report.remarks
    reasons = list(dict.fromkeys(report.unfinished for report in reports if report.unfinished))
    if manifest.spec.repeat == 1 and not journal.stop.is_set():  # a retry would falsify a failure rate
        remarks += retry_failures(pipeline, executor, manifest, journal)
    progress = replace(
        manifest.progress,
        reason="; ".join(reasons[:SHOWN_REASONS]),
        remarks=tuple(dict.fromkeys(remarks)),
        stopped=STOPPED in reasons,
    )
    return replace(manifest, progress=progress)


def keep_failures_not_rerun(failures: Iterable[ResultRecorded], manifest: Manifest, journal: Journal) -> None:
    """Record again each of the last run's failures whose test --last-failed has not found, as with a random id."""
    selection = Filter(manifest.spec.selection.ops)
    for failure in failures:
        test = failure.result.test
        was_asked_for = failure.job in journal.ended and selection.selects(test, failure.result.aim)
        if was_asked_for and test not in journal.by_job[failure.job]:
            log.info("%s was not found again, so its failure stands; run without --last-failed", test)
            journal.add(TestsCollected(failure.job, {test: failure.result.aim}))
            journal.add(failure)


def write_results(manifest: Manifest, journal: Journal, folder: Path) -> Manifest:
    """Write a session's JUnit file, and then the finished manifest that vouches for it."""
    spec = manifest.spec
    write_session(folder / files.JUNIT, spec.session, journal.results(), manifest.progress.started)
    progress = replace(
        manifest.progress,
        status=SessionStatus.FINISHED,
        finished=timestamp(),
        unfinished=tuple(job.id for job in manifest.jobs if job.id not in journal.ended),
        timings=journal.ended,
        outcomes_sha256=_outcomes_digest(journal),
        junit_sha256=files.checksum(folder / files.JUNIT),
    )
    jobs = tuple(replace(job, tests=job.tests | journal.collected[job.id]) for job in manifest.jobs)
    finished = replace(manifest, progress=progress, jobs=jobs)
    finished.write(folder)
    observed = observed_jobs(read_accesses(folder / files.ACCESSES))
    is_partly_observed = 0 < len(observed) < len(jobs)
    if not progress.unfinished and not is_partly_observed:  # otherwise --resume needs the journal
        (folder / files.JOURNAL).unlink(missing_ok=True)
    if not spec.selection and not spec.rehearsal and not progress.stopped:
        timings.remember(spec.session, journal.ended)
    return finished


def _outcomes_digest(journal: Journal) -> str:
    outcomes = []
    for result in journal.results():
        outcomes.append((result.test, result.outcome, result.fell_back, bool(result.evidence.flaky)))
    return hashlib.sha256(repr(sorted(outcomes)).encode()).hexdigest()
