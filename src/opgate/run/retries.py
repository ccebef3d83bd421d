"""The retry policy of every executor: failed tests run again after the session's other jobs, one to a process."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from opgate.model import Attempt, FindingKind, Job, Outcome, Result
from opgate.pipeline.pipeline import Pipeline
from opgate.results.journal import Journal, ResultRecorded
from opgate.results.manifest import Manifest, Remark
from opgate.run.executors.base import Executor, Task

# When more than both fail, something is broken and not flaky, and retries would only burn card time.
MAX_TESTS = 10
MAX_SHARE = 0.02

log = logging.getLogger(__name__)


def retry_failures(pipeline: Pipeline, executor: Executor, manifest: Manifest, journal: Journal) -> list[Remark]:
    """Retry a session's failed tests, put their new results in the journal, and return remarks for the report."""
    failed = []
    for job in manifest.jobs:
        for result in journal.by_job[job.id].values():
            if _is_worth_retrying(pipeline, manifest, job, result):
                failed.append((job, result))
    total = sum(len(results) for results in journal.by_job.values())
    if len(failed) > max(MAX_TESTS, MAX_SHARE * total):
        message = f"{len(failed)} tests of {manifest.spec.session} failed, which is too many to retry"
        return [Remark(FindingKind.RETRIES, message)]

    remarks: list[Remark] = []
    for job, first in failed:
        task = Task(manifest, job, only=first.test.removesuffix(job.suffix))
        tries = [first]
        for _ in range(pipeline.suite(job.suite).max_retries()):
            scratch = Journal()
            remarks += executor.run(task, scratch).remarks
            again = scratch.by_job[job.id].get(first.test)
            log.debug("the retry of %s gave: %s", first.test, again.outcome if again else "no result")
            if again is None or again.outcome is Outcome.SKIPPED:
                continue  # the test did not run, so its failure stands
            tries.append(again)
            if again.outcome is Outcome.PASSED:
                break
        journal.add(ResultRecorded(job.id, _result_of_tries(tries)))
    return remarks


def _result_of_tries(tries: Sequence[Result]) -> Result:
    """Return the last try as a flaky pass if it passed, and otherwise the first failure. Either keeps the others."""
    first, *later = tries
    *earlier, last = tries
    if last.failed:
        return replace(first, attempts=first.attempts + _as_attempts(later))
    attempts = _as_attempts(earlier) + last.attempts
    flaky = f"it passed on try {len(attempts) + 1}, after: {first.message}"
    evidence = replace(last.evidence, proves=(), flaky=flaky)
    return replace(last, attempts=attempts, output=first.detail, evidence=evidence)


def _as_attempts(tries: Sequence[Result]) -> tuple[Attempt, ...]:
    attempts: list[Attempt] = []
    for result in tries:
        attempts += result.as_attempts()
    return tuple(attempts)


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
