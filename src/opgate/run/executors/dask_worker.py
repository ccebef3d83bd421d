"""What runs on a Dask worker: a local executor for each client's run.

The functions are importable and take JSON, because hosts differ in their Python.
"""

import threading
from dataclasses import dataclass
from pathlib import Path

import msgspec

from opgate.model import Status, UsageError
from opgate.pipeline.load import load_pipeline
from opgate.plan.origin import origin
from opgate.results.journal import Entry, Journal
from opgate.results.manifest import Platform, SessionSpec
from opgate.results.plan import Origin
from opgate.run.backend import BackendRuntime
from opgate.run.executors.base import Task, TaskReport
from opgate.run.executors.local import LocalExecutor
from opgate.run.process import UnfitError

KEPT_RUNS = 8
"""A client that is killed never closes its run, so the oldest make way."""


@dataclass(frozen=True)
class ClientRun:
    """What a worker must know of the run that a call belongs to."""

    id: str
    pipelines: tuple[str, ...]
    """Where the pipeline may be: under the worker's folder as under the client's, or at the client's very path."""
    wheels: tuple[str, ...]


@dataclass(frozen=True)
class TaskAnswer:
    """All that a task gave. It travels in one piece, so the results of a worker that was lost are never seen."""

    report: TaskReport
    entries: list[Entry]


# Dask calls plain functions, so what must outlive a call, the fork servers above all, has to be kept here.
_runs: dict[str, tuple[LocalExecutor, Origin]] = {}
_lock = threading.Lock()


def plan(data: bytes) -> bytes:
    """Plan a session on this host, and return its manifest."""
    client, spec = msgspec.json.decode(data, type=tuple[ClientRun, SessionSpec])
    return msgspec.json.encode(_executor(client, spec).plan(spec))


def run(data: bytes) -> bytes:
    """Run a task on this host, and return a `TaskAnswer`."""
    client, task = msgspec.json.decode(data, type=tuple[ClientRun, Task])
    executor = _executor(client, task.manifest.spec)
    difference = _build_difference(executor.runtimes[task.manifest.spec.backend], task.manifest.platform)
    if difference:
        return msgspec.json.encode(TaskAnswer(TaskReport(difference), []))
    entries: list[Entry] = []
    journal = Journal()
    journal.listener = entries.append
    return msgspec.json.encode(TaskAnswer(executor.run(task, journal), entries))


def close(run_id: str) -> None:
    """End all that a client's run has started on this host."""
    with _lock:
        _close(run_id)


def _close(run_id: str) -> None:
    if run_id in _runs:
        executor, _ = _runs.pop(run_id)
        executor.close()


def _executor(client: ClientRun, spec: SessionSpec) -> LocalExecutor:
    with _lock:
        if client.id not in _runs:
            existing = [path for path in client.pipelines if Path(path).exists()]
            pipeline = load_pipeline(Path((existing or client.pipelines)[0]))
            _runs[client.id] = (LocalExecutor(pipeline, spec.python, client.wheels), origin(pipeline))
            for oldest in list(_runs)[:-KEPT_RUNS]:
                _close(oldest)
        executor, own_origin = _runs[client.id]
    difference = own_origin.difference_from(spec.origin)
    if difference:
        raise UsageError(f"a worker's checkout differs from the client's: it has {difference}; update it")
    return executor


def _build_difference(runtime: BackendRuntime, platform: Platform) -> str | None:
    """Return why this host cannot run the session's jobs. Results of another build must not pass for the session's."""
    detection = runtime.hardware.detection
    if detection.status is not Status.USABLE:
        return f"a worker cannot use {runtime.name}: {detection.reason}"
    try:
        described = runtime.described
    except UnfitError as error:
        return f"a worker cannot use {runtime.name}: {error}"
    if described.build != platform.build or described.no_witness != platform.no_witness:
        return f"a worker has {described.build}, not {platform.build} {platform.no_witness}".strip()
    return None
