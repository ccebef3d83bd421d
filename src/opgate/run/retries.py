"""Runs failed tests again, each in a fresh process and with nothing else running."""

from collections.abc import Iterator
from dataclasses import replace

from opgate.model import Outcome, Result
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest
from opgate.run.bench import Bench
from opgate.run.forked import Forked
from opgate.run.job import JobRun

MOST_TESTS, MOST_SHARE = 10, 0.02
"""When more than both fail, something is broken and not flaky, and retries would only burn card time."""


def retry(bench: Bench, manifest: Manifest, journal: Journal) -> Iterator[tuple[str, str]]:
    """Give remarks for the report."""
    runs = [JobRun(bench, manifest, job, journal) for job in manifest.jobs if _retries(bench, job.suite)]
    failed = [(run, each) for run in runs for each in run.results().values() if _worth_retrying(run, each)]
    if len(failed) > max(MOST_TESTS, MOST_SHARE * sum(map(len, journal.by_job.values()))):
        yield "retries", f"{len(failed)} tests of {manifest.session} failed, which is too many to retry"
        return
    for run, first in failed:
        result = replace(first, notes={**first.notes, "retried": "true"})
        for attempt in range(_retries(bench, run.job.suite)):
            alone = JobRun(bench, manifest, run.job, Journal())
            Forked(alone, only=first.test).run()
            if (again := alone.results().get(first.test)) and again.outcome is Outcome.PASSED:
                note = f"it passed on try {attempt + 2}, after: {first.message}"
                result = replace(again, proves=(), output=first.detail, notes={**again.notes, "flaky": note})
                break
        run.record(result)


def _retries(bench: Bench, suite: str) -> int:
    return getattr(bench.pipeline.suite(suite), "retries", 0)


def _worth_retrying(run: JobRun, result: Result) -> bool:
    if not result.failed or "retried" in result.notes or result.test == run.job.stand_in:
        return False
    version = run.manifest.build.version if run.manifest.build else ""
    waivers = (each for each in run.bench.pipeline.waivers if each.applies(run.bench.name, version))
    return not any(each.filter.selects(result.test + run.job.suffix, result.aim) for each in waivers)
