"""Sends jobs to the Dask workers that have the right card."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from opgate.model import UsageError
from opgate.pipeline.pipeline import Pipeline
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest, SessionSpec, SessionStatus
from opgate.run.executors import dask_worker
from opgate.run.executors.base import Executor, Task, TaskReport
from opgate.run.executors.cluster import Cluster, require_tls, resource
from opgate.run.executors.same_files import Checkout
from opgate.run.jobs.failure_limit import STOPPED
from opgate.run.planning import not_started
from opgate.run.resuming.accesses import append_accesses

IN_FLIGHT = 128
"""Jobs of one session that the scheduler holds at a time."""
TOKEN_AMOUNT = 2.0**-10
"""So little of a resource that it only says which workers will do."""

log = logging.getLogger(__name__)


class NoWorkerError(Exception):
    """No worker has run the call, and none will."""


class DaskExecutor(Executor):
    """Dask only places a job. On the worker's host, a local executor leases the cards and runs it."""

    sessions_run_together = True

    def __init__(self, pipeline: Pipeline, cluster: Cluster, wheels: Sequence[str] = ()) -> None:
        require_tls(cluster.address)
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask; install opgate with its extra `dask`") from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        self._dask: Any = distributed
        self._pipeline = pipeline
        self._wait = cluster.wait
        paths = (str(pipeline.path), str(pipeline.path.absolute()))
        self._run = dask_worker.ClientRun(uuid.uuid4().hex, paths, tuple(wheels))
        self._checkout = Checkout(pipeline, wheels)
        self._stopped = threading.Event()
        self._futures: set[Any] = set()
        self._offers: list[dict[str, float]] = []
        self._offers_read_at = 0.0
        self._lacking_since: dict[tuple[str, float], float] = {}
        self._client = self._connect(cluster)
        with contextlib.suppress(TimeoutError, self._dask.TimeoutError):
            self._client.wait_for_workers(1, timeout=cluster.wait)

    def absence(self, backend: str) -> str | None:
        may_yet_come = self._pipeline.backend(backend).ci  # the pipeline names hosts for it
        if may_yet_come or self._is_offered(resource(backend), TOKEN_AMOUNT):
            return None
        return "no Dask worker offers it"

    def plan(self, spec: SessionSpec) -> Manifest:
        wanted = resource(spec.backend, self._pipeline.backend(spec.backend).arch)
        arguments = (spec, self._checkout.describe(spec, ()))
        try:
            return msgspec.json.decode(self._submit(dask_worker.plan, arguments, wanted, TOKEN_AMOUNT), type=Manifest)
        except NoWorkerError as error:
            return not_started(spec, SessionStatus.ABSENT, str(error))

    def slots(self, manifest: Manifest) -> int:
        return IN_FLIGHT

    def run(self, task: Task, journal: Journal) -> TaskReport:
        manifest = task.manifest
        wanted = resource(manifest.spec.backend, manifest.platform.devices[0].arch)
        # The worker needs neither the other jobs nor the claims, which are large.
        slim = replace(manifest, jobs=(), fingerprint=None, platform=replace(manifest.platform, claims={}))
        log.debug("%s: sending %s to a worker with %s", manifest.spec.session, task.only or task.job.id, wanted)
        data = b""
        digests: dict[str, str] = {}  # they are many, so they are sent only to a worker that asks for them
        try:
            while not data:
                arguments = (replace(task, manifest=slim), digests)
                data = self._submit(dask_worker.run, arguments, wanted, self._amount(task), journal.stop)
                if not data:
                    digests = self._checkout.describe(manifest.spec, manifest.jobs)
        except NoWorkerError as error:
            return TaskReport(str(error))
        return self._accept(msgspec.json.decode(data, type=dask_worker.TaskAnswer), task, journal)

    def _accept(self, answer: dask_worker.TaskAnswer, task: Task, journal: Journal) -> TaskReport:
        """Add a task's results to the journal, unless they come from other files than the client's."""
        other = self._checkout.other_read(answer.read)
        if other:
            return TaskReport(f"{task.job.id} read a worker's {other}, which differs from the client's; update it")
        if task.access_log:
            append_accesses(Path(task.access_log), answer.accesses)
        for entry in answer.entries:
            journal.add(entry)
        if journal.stop.is_set():
            self._client.cancel(list(self._futures))
        return answer.report

    def close(self) -> None:
        if self._stopped.is_set():
            return
        self._stopped.set()
        with contextlib.suppress(Exception):
            self._client.run(dask_worker.close, self._run.id)
        self._client.close()

    def _connect(self, cluster: Cluster) -> Any:
        try:
            security = None
            if cluster.address.startswith("tls:"):
                files = {
                    "tls_ca_file": cluster.tls_ca_file,
                    "tls_client_cert": cluster.tls_cert,
                    "tls_client_key": cluster.tls_key,
                }
                given = {name: path for name, path in files.items() if path}
                security = self._dask.Security(require_encryption=True, **given)
            timeout = min(cluster.wait, 30)
            return self._dask.Client(cluster.address, security=security, timeout=timeout, set_as_default=False)
        except Exception as error:  # Dask has no one class for a refused connection
            fix = "check its address, and for tls:// give --tls-ca-file, --tls-cert and --tls-key"
            raise UsageError(f"cannot reach the scheduler at {cluster.address} ({error}); {fix}") from None

    def _amount(self, task: Task) -> float:
        """Return how much of a worker's cards a task takes."""
        devices = self._pipeline.suite(task.job.suite).limits(task.job).devices
        if devices == "all" or task.manifest.platform.devices[0].shared:
            return 1
        if devices > 1:
            return devices
        jobs_per_device = self._pipeline.backend(task.manifest.spec.backend).jobs_per_device
        return TOKEN_AMOUNT * int(1 / TOKEN_AMOUNT / jobs_per_device)  # whole multiples add up exactly

    def _is_offered(self, name: str, amount: float) -> bool:
        if time.monotonic() - self._offers_read_at > 1:
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
            self._offers = [worker["resources"] for worker in workers.values()]
            self._offers_read_at = time.monotonic()
        return any(offer.get(name, 0) >= amount for offer in self._offers)

    def _submit(
        self,
        function: Callable[[bytes], bytes],
        arguments: tuple[object, ...],
        name: str,
        amount: float,
        enough: threading.Event | None = None,
    ) -> bytes:
        """Call a function on a worker that offers a resource, and return its answer. `enough` takes the call back."""
        enough = enough or threading.Event()
        if enough.is_set():
            raise NoWorkerError(STOPPED)
        data = msgspec.json.encode((self._run, *arguments))
        future = self._client.submit(function, data, resources={name: amount}, pure=False)
        self._futures.add(future)
        try:
            while not self._stopped.is_set():
                if enough.is_set():
                    future.cancel()
                with contextlib.suppress(TimeoutError, self._dask.TimeoutError):
                    return bytes(future.result(timeout=1))
                self._require_worker(name, amount)
        except (self._dask.KilledWorker, self._dask.CancelledError, OSError) as error:
            raise NoWorkerError(STOPPED if enough.is_set() else f"the cluster lost a job: {error!r}") from None
        except msgspec.DecodeError:
            raise UsageError("a worker has another version of opgate than the client; install the same one") from None
        finally:
            self._futures.discard(future)
        raise InterruptedError

    def _require_worker(self, name: str, amount: float) -> None:
        """Give up once no worker has fitted for too long. Dask itself would wait for ever."""
        if self._is_offered(name, amount):
            self._lacking_since.pop((name, amount), None)
            return
        since = self._lacking_since.setdefault((name, amount), time.monotonic())
        if time.monotonic() - since > self._wait:
            raise NoWorkerError(f"no Dask worker has offered enough of {name} for {self._wait:g} s") from None
