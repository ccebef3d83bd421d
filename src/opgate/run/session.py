"""One session: plan its jobs, run them side by side, and write its folder."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from opgate.junit.write import write_session
from opgate.model import Job, Outcome, Result, Status
from opgate.pipeline.load import Session
from opgate.plan.selection import narrow
from opgate.plugin import loader
from opgate.results import files, journal
from opgate.results.manifest import Manifest, Progress
from opgate.run import events
from opgate.run.bench import Bench
from opgate.run.job import run_job
from opgate.run.worker import UnfitError


def _request(bench: Bench, session: Session, suite: str) -> dict[str, Any]:
    config = bench.pipeline.suite(suite)
    modules = [str(bench.pipeline.resolve(each)) for each in config.modules]
    return {"suite": suite, "dtype": session.dtype, "modules": modules, "edges": config.samples == "all"}


def plan_session(bench: Bench, session: Session, blank: Manifest) -> Manifest:
    """Fill in the manifest as far as can be done without running a test."""
    found = bench.detection
    if found.status is not Status.USABLE:
        return replace(blank, status=Progress(found.status.value), reason=found.reason)
    try:
        build, no_witness = bench.described.build, bench.described.no_witness
        known = replace(blank, build=build, devices=found.devices, claims=bench.claims, no_witness=no_witness)
        if lacking := [device for device in found.devices if session.dtype and session.dtype not in device.dtypes]:
            reason = f"{lacking[0].model} ({lacking[0].arch}) has no {session.dtype}"
            return replace(known, status=Progress.UNSUPPORTED, reason=reason)
        requests = ({"task": "list", **_request(bench, session, suite)} for suite in session.suites)
        jobs = [job for request in requests for job in bench.worker().ask(request, events.Listed).jobs]
    except UnfitError as error:
        return replace(blank, status=Progress.NOT_BUILT if error.may_lack else Progress.UNUSABLE, reason=str(error))
    return replace(known, jobs=narrow(jobs, bench.claimed, blank.selection))


def run_session(
    bench: Bench, session: Session, manifest: Manifest, folder: Path, slots: int, show: Callable[[Result], None]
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
        hooks, device = loader.load(bench.name), manifest.devices[0]
        tolerances = {aim.op: hooks.tolerance(aim, device) for aim in set(job.tests.values()) if aim}
        request = {"task": "run", "target": job.target, "tolerances": tolerances, **_request(bench, session, job.suite)}
        try:
            return run_job(bench.worker, job, request, bench.pipeline.suite(job.suite).timeout, record)
        except UnfitError as error:
            return f"{job.id}: {error}"

    with ThreadPoolExecutor(slots) as pool:
        try:
            troubles = list(filter(None, pool.map(run, sorted(manifest.jobs, key=lambda job: -len(job.tests)))))
        except BaseException:
            stopping.set()
            pool.shutdown(wait=False, cancel_futures=True)
            bench.close()
            raise
    results = sorted(journal.read(folder / files.JOURNAL), key=lambda result: result.test)
    write_session(folder / files.JUNIT, session.name, results)
    digest = files.checksum(folder / files.JUNIT)
    manifest = replace(manifest, status=Progress.FINISHED, reason="; ".join(troubles[:3]), junit_sha256=digest)
    files.write_json(folder / files.MANIFEST, manifest)
    (folder / files.JOURNAL).unlink(missing_ok=True)
    return manifest


def _hold_back(bench: Bench, manifest: Manifest, job: Job, record: Callable[[Result], None]) -> Job:
    """Record as skipped the tests that a waiver keeps from running, and give the job without them."""
    holds = [waiver for waiver in bench.pipeline.waivers if not waiver.run]
    version = manifest.build.version if manifest.build else ""
    tests = dict(job.tests)
    for test, aim in job.tests.items():
        if hold := next((each for each in holds if each.selects(bench.name, version, test, aim)), None):
            record(Result(test, Outcome.SKIPPED, message=hold.reason, aim=tests.pop(test), notes={"held": "true"}))
    return replace(job, tests=tests)
