"""The retry policy of every executor: failed tests run again after the session's other jobs, one to a process."""

import logging
from dataclasses import replace

from opgate.model import FindingKind, Job, Outcome, Result
from opgate.pipeline.pipeline import Pipeline
from opgate.results.journal import Journal, ResultRecorded
from opgate.results.manifest import Manifest, Remark
from opgate.run.executors.base import Executor, Task

# When more than both fail, something is broken and not flaky, and retries would only burn card time.
MOST_TESTS = 10
MOST_SHARE = 0.02

log = logging.getLogger(__name__)


def retry_failures(pipeline: Pipeline, executor: Executor, manifest: Manifest, journal: Journal) -> list[Remark]:
    """Retry a session's failed tests, put their new results in the journal, and return remarks for the report."""
    failed = []
    for job in manifest.jobs:
        for result in journal.by_job[job.id].values():
            if _is_worth_retrying(pipeline, manifest, job, result):
                failed.append((job, result))
    total = sum(len(results) for results in journal.by_job.values())
    if len(failed) > max(MOST_TESTS, MOST_SHARE * total):
        message = f"{len(failed)} tests of {manifest.spec.session} failed, which is too many to retry"
        return [Remark(FindingKind.RETRIES, message)]

    remarks: list[Remark] = []
    for job, first in failed:
        result = first
        for _ in range(pipeline.suite(job.suite).max_retries()):
            log.debug("retrying %s", first.test)
            scratch = Journal()
            remarks += executor.run(Task(manifest, job, only=first.test.removesuffix(job.suffix)), scratch).remarks
            again = scratch.by_job[job.id].get(first.test)
            if again is None or again.outcome is Outcome.SKIPPED:
                continue  # the test did not run, so its failure stands
            result = replace(again, attempts=result.as_attempts() + again.attempts)
            if result.outcome is Outcome.PASSED:
                flaky = f"it passed on try {len(result.attempts) + 1}, after: {first.message}"
                result = replace(result, output=first.detail, evidence=replace(result.evidence, proves=(), flaky=flaky))
                break
        journal.add(ResultRecorded(job.id, result))
    return remarks


def _is_worth_retrying(pipeline: Pipeline, manifest: Manifest, job: Job, result: Result) -> bool:
    if not result.failed or result.was_retried or not pipeline.suite(job.suite).max_retries():
        return False
    if result.test == job.stand_in + job.suffix:
        return False
    backend = result.aim.backend if result.aim else manifest.spec.backend
    for waiver in pipeline.waivers:
        if waiver.applies(backend, manifest.platform.version) and waiver.filter.selects(result.test, result.aim):
            return False
    return True
