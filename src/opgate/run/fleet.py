"""A run whose jobs go to the Dask workers that have the right card."""

import contextlib
import logging
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import msgspec

from opgate.model import Job, UsageError
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest, Progress
from opgate.run import remote
from opgate.run.cluster import require_tls, resource
from opgate.run.job import limits
from opgate.run.lab import Lab
from opgate.run.options import Options
from opgate.run.session import run_jobs

IN_FLIGHT = 128
"""Jobs of one session that the scheduler holds at a time."""
ANY = 2.0**-10
"""So little of a resource that it only says which workers will do."""


class NoWorkerError(Exception):
    """No worker has run the task, and none will."""


class Fleet(Lab):
    def __init__(
        self, pipeline: Pipeline, options: Options, address: str, tls: dict[str, str], patience: float
    ) -> None:
        super().__init__(pipeline, options)
        require_tls(address)
        try:
            import distributed
        except ImportError:
            raise UsageError("--scheduler needs Dask; install opgate with its extra `dask`") from None
        self._dask: Any = distributed
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            security = self._dask.Security(require_encryption=True, **tls) if address.startswith("tls:") else None
            self._client = self._dask.Client(
                address, security=security, timeout=min(patience, 30), set_as_default=False
            )
        except Exception as error:  # Dask has no one class for a refused connection
            fix = "check its address, and for tls:// give --tls-ca-file, --tls-cert and --tls-key"
            raise UsageError(f"cannot reach the scheduler at {address} ({error}); {fix}") from None
        self._run, self._patience, self._stopped = uuid.uuid4().hex, patience, threading.Event()
        self._offers: tuple[float, list[dict[str, float]]] = 0, []
        self._lacking_since: dict[tuple[str, float], float] = {}
        with contextlib.suppress(TimeoutError, self._dask.TimeoutError):
            self._client.wait_for_workers(1, timeout=patience)

    def close(self) -> None:
        if not self._stopped.is_set():
            self._stopped.set()
            with contextlib.suppress(Exception):
                self._client.run(remote.close, self._run)
            self._client.close()

    def absence(self, backend: str) -> str | None:
        # A worker for a backend that names its CI hosts may yet come.
        expected = self.pipeline.backend(backend).ci or self._fits(resource(backend), ANY)
        return None if expected else "no Dask worker offers it"

    def _warm_up(self, backends: Iterable[str]) -> None:
        """The frameworks are on the workers."""

    def _fill_in(self, session: Session, blank: Manifest) -> Manifest:
        wanted = resource(session.backend, self.pipeline.backend(session.backend).arch)
        try:
            return msgspec.json.decode(self._call(remote.plan, blank, None, wanted, ANY), type=Manifest)
        except NoWorkerError as error:
            return replace(blank, status=Progress.ABSENT, reason=str(error))

    def _execute(self, manifest: Manifest, journal: Journal) -> Manifest:
        remarks, device = dict.fromkeys(manifest.remarks), manifest.devices[0]
        # Whole multiples of ANY add up exactly.
        share = ANY * int(1 / ANY / self.pipeline.backend(manifest.backend).jobs_per_device)

        def run(job: Job) -> str | None:
            devices = limits(self.pipeline.suite(job.suite), job)[1]
            # Dask only places the job. The lease on the worker's host decides when it starts.
            amount = 1 if device.shared or devices == "all" else share if devices == 1 else devices
            try:
                data = self._call(remote.job, manifest, job, resource(manifest.backend, device.arch), amount)
            except NoWorkerError as error:
                return str(error)
            # A job's results come all at once, so those of a worker that was lost are never seen.
            answer = msgspec.json.decode(data, type=remote.Answer)
            for entry in answer.entries:
                journal.add(entry)
            remarks.update(dict.fromkeys(answer.remarks))
            return answer.trouble

        ran = run_jobs(manifest, journal, self.options.slots or IN_FLIGHT, run, self.close)
        return replace(ran, remarks=tuple(remarks))

    def _fits(self, name: str, amount: float) -> bool:
        if time.monotonic() - self._offers[0] > 1:
            workers = self._client.scheduler_info(n_workers=-1).get("workers", {}).values()
            self._offers = time.monotonic(), [each["resources"] for each in workers]
        return any(offer.get(name, 0) >= amount for offer in self._offers[1])

    def _call(
        self, function: Callable[[bytes], bytes], manifest: Manifest, job: Job | None, name: str, amount: float
    ) -> bytes:
        """Dask itself would wait for ever when no worker fits."""
        task = remote.task_of(self._run, self.pipeline.path, self.options.install, manifest, job)
        future = self._client.submit(function, task, resources={name: amount}, pure=False)
        while not self._stopped.is_set():
            try:
                return bytes(future.result(timeout=1))
            except (TimeoutError, self._dask.TimeoutError):
                now = time.monotonic()
                if self._fits(name, amount):
                    self._lacking_since.pop((name, amount), None)
                elif now - self._lacking_since.setdefault((name, amount), now) > self._patience:
                    raise NoWorkerError(
                        f"no Dask worker has offered enough of {name} for {self._patience:g} s"
                    ) from None
            except (self._dask.KilledWorker, self._dask.CancelledError, OSError) as error:
                raise NoWorkerError(f"the cluster lost a job: {error!r}") from None
        raise InterruptedError
