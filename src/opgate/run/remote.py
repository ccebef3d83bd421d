"""What runs on a Dask worker. The tasks are importable and take plain data, because hosts differ in their Python."""

import threading
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from opgate.gate.belonging import difference
from opgate.model import Job, Status, UsageError
from opgate.pipeline.load import load_pipeline
from opgate.plan.origin import origin
from opgate.report.progress import say
from opgate.results.journal import Entry, Journal
from opgate.results.manifest import Manifest, Origin
from opgate.run.bench import Bench
from opgate.run.planning import plan_session
from opgate.run.session import aftermath, run_job
from opgate.run.worker import UnfitError

KEPT_BENCHES = 16
"""A client that is killed never closes its own, so the oldest make way."""


@dataclass(frozen=True)
class Task:
    run: str
    pipelines: tuple[str, ...]
    """Where the pipeline may be: under the worker's folder as under the client's, or at the client's very path."""
    install: tuple[str, ...]
    manifest: Manifest
    """With the one job to run, or with none if it is to be planned."""


@dataclass(frozen=True)
class Answer:
    entries: list[Entry]
    trouble: str | None = None
    remarks: tuple[tuple[str, str], ...] = ()


_benches: dict[tuple[str, str], tuple[Bench, Origin]] = {}
_lock = threading.Lock()


def task_of(run: str, pipeline: Path, install: tuple[str, ...], manifest: Manifest, one: Job | None = None) -> bytes:
    paths = (str(pipeline), str(pipeline.absolute()))
    return msgspec.json.encode(Task(run, paths, install, replace(manifest, jobs=(one,) if one else (), claims={})))


def _bench(task: Task) -> Bench:
    with _lock:
        if (key := (task.run, task.manifest.backend)) not in _benches:
            path = next((Path(each) for each in task.pipelines if Path(each).exists()), Path(task.pipelines[0]))
            pipeline = load_pipeline(path)
            _benches[key] = Bench(pipeline, key[1], task.manifest.python, say, task.install), origin(pipeline)
            if len(_benches) > KEPT_BENCHES:
                _benches.pop(next(iter(_benches)))[0].close()
        bench, source = _benches[key]
    if fault := difference(source, task.manifest.origin):
        raise UsageError(f"a worker's checkout differs from the client's: it has {fault}; update it")
    return bench


def plan(data: bytes) -> bytes:
    task = msgspec.json.decode(data, type=Task)
    bench = _bench(task)
    return msgspec.json.encode(plan_session(bench, bench.pipeline.sessions[task.manifest.session], task.manifest))


def job(data: bytes) -> bytes:
    task, journal, entries = msgspec.json.decode(data, type=Task), Journal(), list[Entry]()
    bench, journal.listener = _bench(task), entries.append
    if trouble := _unlike(bench, task.manifest):
        return msgspec.json.encode(Answer([], trouble))
    trouble = run_job(bench, task.manifest, task.manifest.jobs[0], journal)
    remarks = tuple(aftermath(bench, task.manifest, journal))
    return msgspec.json.encode(Answer(entries, trouble, remarks))


def _unlike(bench: Bench, manifest: Manifest) -> str | None:
    """Results of another build must not pass for the session's."""
    try:
        if bench.detection.status is not Status.USABLE:
            raise UnfitError(bench.detection.reason)
        described = bench.described
    except UnfitError as error:
        return f"a worker cannot use {bench.name}: {error}"
    if (described.build, described.no_witness) != (manifest.build, manifest.no_witness):
        return f"a worker has {described.build}, not {manifest.build} {described.no_witness}".strip()
    return None


def close(run: str) -> None:
    with _lock:
        for key in [each for each in _benches if each[0] == run]:
            _benches.pop(key)[0].close()
