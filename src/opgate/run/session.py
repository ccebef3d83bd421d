"""One session: run its jobs side by side, and write its folder."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from opgate.junit.write import write_session
from opgate.model import Job
from opgate.pipeline.schema import CommandSuite
from opgate.results import files
from opgate.results.journal import Ended, Journal
from opgate.results.manifest import Manifest, Progress
from opgate.run import timings
from opgate.run.bench import Bench
from opgate.run.command import run_command
from opgate.run.forked import Forked
from opgate.run.job import JobRun
from opgate.run.retries import retry


def run_job(bench: Bench, manifest: Manifest, job: Job, journal: Journal) -> str | None:
    """If the job cannot reach its end, say why."""
    run, started = JobRun(bench, manifest, job, journal), time.monotonic()
    trouble = run_command(run) if isinstance(run.suite, CommandSuite) else Forked(run).run()
    if trouble is None:
        journal.add(Ended(job.id, round(time.monotonic() - started, 3)))
    return trouble


def run_jobs(
    manifest: Manifest, journal: Journal, slots: int, run: Callable[[Job], str | None], stop: Callable[[], None]
) -> Manifest:
    """Run what `manifest` plans and the journal lacks. `stop` must make the running jobs end."""
    jobs = timings.longest_first(manifest.session, [job for job in manifest.jobs if job.id not in journal.ended])
    with ThreadPoolExecutor(slots) as pool:
        try:
            return replace(manifest, reason="; ".join(list(filter(None, pool.map(run, jobs)))[:3]))
        except BaseException:
            journal.close()
            pool.shutdown(wait=False, cancel_futures=True)
            stop()
            raise


def aftermath(bench: Bench, manifest: Manifest, journal: Journal) -> Iterator[tuple[str, str]]:
    """Retry what failed, and give the remarks for the report."""
    yield from retry(bench, manifest, journal)
    for card, why in bench.cards.drained.items():
        yield "drained", f"{bench.name} card {card.index} ({card.model}) was drained: {why}"


def conclude(manifest: Manifest, journal: Journal, folder: Path) -> Manifest:
    write_session(folder / files.JUNIT, manifest.session, journal.results())
    outcomes = sorted((each.test, each.outcome, each.fell_back, "flaky" in each.notes) for each in journal.results())
    finished = replace(
        manifest,
        status=Progress.FINISHED,
        jobs=tuple(replace(job, tests=job.tests | journal.collected[job.id]) for job in manifest.jobs),
        unfinished=tuple(job.id for job in manifest.jobs if job.id not in journal.ended),
        timings=journal.ended,
        outcomes_sha256=hashlib.sha256(repr(outcomes).encode()).hexdigest(),
        junit_sha256=files.checksum(folder / files.JUNIT),
    )
    files.write_json(folder / files.MANIFEST, finished)
    if not finished.unfinished:  # otherwise --resume needs it
        (folder / files.JOURNAL).unlink(missing_ok=True)
    if not manifest.selection and not manifest.rehearsal:
        timings.remember(manifest.session, journal.ended)
    return finished


def slots_of(bench: Bench) -> int:
    devices = bench.detection.devices
    return len(os.sched_getaffinity(0)) if devices[0].shared else len(devices) * bench.config.jobs_per_device
