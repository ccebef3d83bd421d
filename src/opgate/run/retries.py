"""The retry policy of every executor: failed tests run again after the session's other jobs, one to a process."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

from opgate.model import Attempt, Failure, FindingKind, Job, Outcome, Result
from opgate.pipeline.pipeline import Pipeline
from opgate.pipeline.waiver_index import Subject, WaiverIndex, covering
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
        if pipeline.suite(job.suite).max_retries():
            failed += [(job, result) for result in journal.by_job[job.id].values() if _may_be_retried(job, result)]
    if failed:
        waivers = WaiverIndex(pipeline.waivers)
        failed = [(job, result) for job, result in failed if not _is_waived(waivers, manifest, result)]
    total = sum(len(results) for results in journal.by_job.values())
    if len(failed) > max(MAX_TESTS, MAX_SHARE * total):
        message = f"{len(failed)} tests of {manifest.spec.session} failed, which is too many to retry"
        return [Remark(FindingKind.RETRIES, message)]

    remarks: list[Remark] = []
    for job, first in failed:
        tries = [first]
        for _ in range(pipeline.suite(job.suite).max_retries()):
            cards = tuple(attempt.card for attempt in _as_attempts(tries))
            scratch = Journal()
            remarks += executor.run(Task(manifest, job, first.test.removesuffix(job.suffix), cards), scratch).remarks
            again = _result_of_retry(job, first.test, scratch.by_job[job.id])
            log.debug("the retry of %s gave: %s", first.test, again.outcome if again else "no result")
            if again is None or again.outcome is Outcome.SKIPPED:
                continue  # the test did not run, so its failure stands
            tries.append(again)
            if again.outcome is Outcome.PASSED:
                break
        journal.add(ResultRecorded(job.id, _result_of_tries(tries)))
    return remarks


def _result_of_retry(job: Job, test: str, results: Mapping[str, Result]) -> Result | None:
    """Return the test's new result. A pass does not count if its process then ended badly."""
    again = results.get(test)
    of_file = results.get(job.stand_in + job.suffix)
    if again and not again.failed and of_file and of_file.failed:
        return replace(of_file, test=test, aim=again.aim)
    return again


def _result_of_tries(tries: Sequence[Result]) -> Result:
    """Return the last try as a flaky pass if it passed, and otherwise the first failure. Either keeps the others."""
    first, *later = tries
    *earlier, last = tries
    if last.failed:
        failure = Failure.combined(result.fault for result in tries if result.fault)
        return replace(first, failure=failure, attempts=first.attempts + _as_attempts(later))
    attempts = _as_attempts(earlier) + last.attempts
    flaky = f"it passed on try {len(attempts) + 1}, after: {first.message}"
    evidence = replace(last.evidence, proves=(), flaky=flaky)
    return replace(last, attempts=attempts, output=first.detail, evidence=evidence)


def _as_attempts(tries: Sequence[Result]) -> tuple[Attempt, ...]:
    attempts: list[Attempt] = []
    for result in tries:
        attempts += result.as_attempts()
    return tuple(attempts)


def _may_be_retried(job: Job, result: Result) -> bool:
    return result.failed and not result.was_retried and result.test != job.stand_in + job.suffix


def _is_waived(waivers: WaiverIndex, manifest: Manifest, result: Result) -> bool:
    failure = result.fault
    return failure is not None and bool(covering(waivers.selecting(Subject.of(result, manifest)), failure, result))
