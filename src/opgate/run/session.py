"""One session: run its jobs side by side, and write its folder."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from opgate.junit.write import write_session
from opgate.model import Cell, Device, Job, Outcome, Result, Tolerance
from opgate.plugin import loader
from opgate.results import files, journal
from opgate.results.manifest import Manifest, Progress
from opgate.run.bench import Bench
from opgate.run.job import JobRun
from opgate.run.planning import suite_request


def run_session(
    bench: Bench, manifest: Manifest, folder: Path, slots: int | None, show: Callable[[Result], None]
) -> Manifest:
    """Run what `manifest` plans. Until that has ended, the folder says that the session has only started."""
    files.clear_session(folder)
    files.write_json(folder / files.MANIFEST, manifest)
    if manifest.status is not Progress.STARTED:
        return manifest
    lock, stopping = threading.Lock(), threading.Event()

    def record(result: Result) -> None:
        with lock:
            if not stopping.is_set():  # a test that the stop itself killed has no result
                journal.append(folder / files.JOURNAL, result)
                show(result)

    def run(job: Job) -> str | None:
        job = _hold_back(bench, manifest, job, record)
        request = {"task": "run", "target": job.target, "tolerances": _tolerances(bench, manifest, job)}
        return JobRun(bench, job, request | suite_request(bench, manifest, job.suite), record).run()

    with ThreadPoolExecutor(slots or _slots(bench)) as pool:
        try:
            troubles = list(filter(None, pool.map(run, sorted(manifest.jobs, key=lambda job: -len(job.tests)))))
        except BaseException:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)
            bench.close()
            raise
    results = sorted(journal.read(folder / files.JOURNAL), key=lambda result: result.test)
    write_session(folder / files.JUNIT, manifest.session, results)
    digest = files.checksum(folder / files.JUNIT)
    drained = bench.cards.drained.items()
    remarks = [
        ("drained", f"{bench.name} card {card.index} ({card.model}) was drained: {why}") for card, why in drained
    ]
    manifest = replace(manifest, remarks=(*manifest.remarks, *remarks))
    manifest = replace(manifest, status=Progress.FINISHED, reason="; ".join(troubles[:3]), junit_sha256=digest)
    files.write_json(folder / files.MANIFEST, manifest)
    (folder / files.JOURNAL).unlink(missing_ok=True)
    return manifest


def _slots(bench: Bench) -> int:
    devices = bench.detection.devices
    if devices[0].shared:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return len(devices) * bench.config.jobs_per_device


def _tolerances(bench: Bench, manifest: Manifest, job: Job) -> dict[str, Tolerance | None]:
    """The vendor's, by op. A rehearsal uses them too, for a card of the pipeline's `arch`."""
    config, hooks = bench.pipeline.backend(manifest.backend), loader.load(manifest.backend)
    devices = manifest.devices and (bench.devices_under(job.variant) or manifest.devices)
    device = devices[0] if devices else Device(0, "", config.arch or "", None, config.dtypes)
    cells = {Cell(manifest.backend, aim.op, manifest.dtype or aim.dtype) for aim in job.tests.values() if aim}
    return {cell.op: hooks.tolerance(cell, device, bench.pipeline.config.framework) for cell in cells}


def _hold_back(bench: Bench, manifest: Manifest, job: Job, record: Callable[[Result], None]) -> Job:
    """Record as skipped the tests that a waiver keeps from running, and give the job without them."""
    holds = [waiver for waiver in bench.pipeline.waivers if not waiver.run]
    version = manifest.build.version if manifest.build else ""
    tests = dict(job.tests)
    for test, aim in job.tests.items():
        if hold := next((each for each in holds if each.selects(bench.name, version, test, aim)), None):
            record(Result(test, Outcome.SKIPPED, message=hold.reason, aim=tests.pop(test), notes={"held": "true"}))
    return replace(job, tests=tests)
