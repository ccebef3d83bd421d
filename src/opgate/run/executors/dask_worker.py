"""What runs on a Dask worker: a local executor for each client's run.

The functions are importable and take JSON, because hosts differ in their Python.
"""

import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import NamedTemporaryFile

import msgspec

from opgate.model import Status, UsageError
from opgate.model.access import Access
from opgate.pipeline.load import load_pipeline
from opgate.plan.origin import origin
from opgate.results.journal import Entry, Journal
from opgate.results.manifest import Platform, SessionSpec
from opgate.results.plan import Origin
from opgate.run.backend.runtime import BackendRuntime
from opgate.run.executors.base import Task, TaskReport
from opgate.run.executors.local import LocalExecutor
from opgate.run.executors.same_files import Checkout
from opgate.run.resuming.accesses import read_accesses
from opgate.run.workers.process import UnfitError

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
    accesses: list[Access] = field(default_factory=list)
    read: dict[str, str] = field(default_factory=dict)
    """The digests of the checkout's files that the job has read, by label."""


@dataclass(frozen=True)
class _Run:
    executor: LocalExecutor
    origin: Origin
    checkout: Checkout
    compared: set[str] = field(default_factory=set)
    """The sessions whose files are the client's."""


Digests = dict[str, str]

# Dask calls plain functions, so what must outlive a call, the fork servers above all, has to be kept here.
_runs: dict[str, _Run] = {}
_lock = threading.Lock()


def plan(data: bytes) -> bytes:
    """Plan a session on this host, and return its manifest."""
    client, spec, digests = msgspec.json.decode(data, type=tuple[ClientRun, SessionSpec, Digests])
    own = _run_of(client, spec)
    own.checkout.require_same(spec, digests)
    return msgspec.json.encode(own.executor.plan(spec))


def run(data: bytes) -> bytes:
    """Run a task on this host, and return a `TaskAnswer`. An empty answer asks for the client's digests."""
    client, task, digests = msgspec.json.decode(data, type=tuple[ClientRun, Task, Digests])
    spec = task.manifest.spec
    own = _run_of(client, spec)
    if spec.session not in own.compared:
        if not digests:
            return b""
        own.checkout.require_same(spec, digests)
        own.compared.add(spec.session)
    difference = _build_difference(own.executor.runtimes[spec.backend], task.manifest.platform)
    if difference:
        return msgspec.json.encode(TaskAnswer(TaskReport(difference), []))
    entries: list[Entry] = []
    journal = Journal()
    journal.listener = entries.append
    with NamedTemporaryFile() as access_log:
        report = own.executor.run(replace(task, access_log=access_log.name), journal)
        accesses = read_accesses(Path(access_log.name))
    return msgspec.json.encode(TaskAnswer(report, entries, accesses, own.checkout.describe_reads(accesses)))


def close(run_id: str) -> None:
    """End all that a client's run has started on this host."""
    with _lock:
        _close(run_id)


def _close(run_id: str) -> None:
    if run_id in _runs:
        _runs.pop(run_id).executor.close()


def _run_of(client: ClientRun, spec: SessionSpec) -> _Run:
    with _lock:
        if client.id not in _runs:
            existing = [path for path in client.pipelines if Path(path).exists()]
            pipeline = load_pipeline(Path((existing or client.pipelines)[0]))
            executor = LocalExecutor(pipeline, spec.python, client.wheels)
            _runs[client.id] = _Run(executor, origin(pipeline), Checkout(pipeline, client.wheels))
            for oldest in list(_runs)[:-KEPT_RUNS]:
                _close(oldest)
        own = _runs[client.id]
    difference = own.origin.difference_from(spec.origin)
    if difference:
        raise UsageError(f"a worker's checkout differs from the client's: it has {difference}; update it")
    return own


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
