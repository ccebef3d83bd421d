"""Finds the dtypes of a backend's ops by trial calls, where the build does not list them.

A run probes only the ops that `ops`, `--op` and `--test` leave, and `--changed` does not narrow that. The others count
as not probed, and a baseline tells nothing about their dtypes. An answer is kept until the build, the device or any
installed code changes. An op that crashes, hangs or meets a device error keeps its dtypes, and the next run probes it
again.
"""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from opgate.model import Device, protocol
from opgate.results import files
from opgate.run.backend.claims import Claims
from opgate.run.builds.file_stamps import digest
from opgate.run.cards.hardware import Hardware
from opgate.run.cards.leases import NoCardError
from opgate.run.workers.process import UnfitError
from opgate.run.workers.worker import Worker

OP_SECONDS = 60
PROGRESS_SECONDS = 5

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Probed:
    claims: Claims
    format: int = files.FORMAT


class Prober:
    """Probes each op once in a run, and keeps the answers for later runs in the same `circumstances`."""

    def __init__(
        self,
        backend: str,
        hardware: Hardware,
        worker: Callable[[Sequence[Device]], Worker],
        modules: tuple[str, ...],
        circumstances: object,
    ) -> None:
        self._backend = backend
        self._hardware = hardware
        self._worker = worker
        self._modules = modules
        self._file = files.home() / "claims" / f"probed-{digest(circumstances)[:24]}.json"
        self._known = self._stored()
        self._lock = threading.Lock()

    def dtypes(self, ops: Sequence[str]) -> Claims:
        """Return the dtypes of some ops. An op that is only a stub has none."""
        with self._lock:
            unknown = [op for op in ops if op not in self._known]
            if unknown:
                self._probe(unknown)
            return {op: self._known[op] for op in ops}

    def _stored(self) -> Claims:
        with contextlib.suppress(files.DamagedError):
            return files.read_json(self._file, _Probed).claims
        return {}

    def _probe(self, ops: Sequence[str]) -> None:
        log.info("finding the dtypes of %d op(s) on %s", len(ops), self._backend)
        sure: Claims = {}
        last_shown = time.monotonic()
        try:
            for count, answer in enumerate(self._answers(ops), 1):
                self._known[answer.op] = answer.dtypes
                if answer.is_sure:
                    sure[answer.op] = answer.dtypes
                if time.monotonic() - last_shown > PROGRESS_SECONDS:
                    log.info("the dtypes of %d of %d ops on %s are known", count, len(ops), self._backend)
                    last_shown = time.monotonic()
        except NoCardError as error:
            raise UnfitError(f"probing dtypes cannot go on: {error}") from None
        finally:  # an interrupted run keeps what it has found, beside what another run has found meanwhile
            files.write_json(self._file, _Probed(self._stored() | sure))

    def _answers(self, ops: Sequence[str]) -> Iterator[protocol.ProbedDtypes]:
        """Yield the answer for each op. After a crash, a hang or a device error, a new process goes on."""
        remaining = list(ops)
        fatal: set[str] = set()
        while remaining:
            request = protocol.ProbeDtypes(self._modules, tuple(remaining), frozenset(fatal))
            running = None
            with self._hardware.lease(1) as lease:
                assignment = protocol.Assignment(request, len(lease.devices))
                with self._worker(lease.devices).fork(assignment, lease.locks) as process:
                    for event in process.events(OP_SECONDS):
                        if isinstance(event, protocol.TestStarted):
                            running = event.test
                        elif isinstance(event, protocol.ProbedDtypes):
                            remaining.remove(event.op)
                            yield event
                    if running is None:
                        raise UnfitError(f"the process that probes dtypes {process.ending()}: {process.last_line()}")
                if not remaining or self._hardware.drain_unfit(lease, process.stuck):
                    continue
            log.debug("the process that probes dtypes ended at %s", running)
            # An op that was not the first of its process may have met the damage of an earlier one.
            if len(remaining) == len(request.ops):
                fatal.add(running if process.timed_out is None else remaining[0])
