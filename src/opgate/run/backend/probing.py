"""The trial calls with which a backend's sessions begin. They find the dtypes of claims, and check the witness."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from opgate.model import Cell, DType, protocol
from opgate.results import files
from opgate.run.backend.claims import Claims
from opgate.run.builds.file_stamps import digest
from opgate.run.cards.leases import Lease
from opgate.run.workers.process import UnfitError
from opgate.run.workers.worker import Worker

OP_SECONDS = 60


@dataclass(frozen=True)
class _Probed:
    claims: Claims
    format: int = files.FORMAT


def remembered(circumstances: object, probe: Callable[[], Claims]) -> Claims:
    """Return what probing gave in the same circumstances, or else probe. That takes seconds for a whole build."""
    file = files.home() / "claims" / f"probed-{digest(circumstances)[:24]}.json"
    with contextlib.suppress(files.DamagedError):
        return files.read_json(file, _Probed).claims
    claims = probe()
    files.write_json(file, _Probed(claims))
    return claims


def probe_dtypes(worker: Worker, lease: Lease, ops: Sequence[str], modules: tuple[str, ...]) -> Claims:
    """Return the dtypes of each op. One that ends a process of its own has refused nothing, and gets all."""
    probed: Claims = {}
    while len(probed) < len(ops):
        remaining = tuple(op for op in ops if op not in probed)
        request = protocol.ProbeDtypes(modules, remaining)
        running = None
        with worker.fork(protocol.Assignment(request, len(lease.devices)), lease.locks) as process:
            for event in process.events(OP_SECONDS):
                if isinstance(event, protocol.TestStarted):
                    running = event.test
                elif isinstance(event, protocol.ProbedDtypes) and running:
                    probed[running] = event.dtypes
            if running is None:
                raise UnfitError(f"the process that probes dtypes {process.ending()}: {process.last_line()}")
        probed.setdefault(remaining[0], tuple(DType))
    return {op: probed[op] for op in ops}


def witness_fault(worker: Worker, lease: Lease, claimed: frozenset[Cell], dtypes: tuple[DType, ...]) -> str:
    """Return why the witness cannot be trusted, or nothing. A kernel that crashes says nothing of the witness."""
    tried: set[str] = set()
    faults = []
    while True:
        running = None
        request = protocol.CheckWitness(claimed, dtypes, frozenset(tried))
        with worker.fork(protocol.Assignment(request, len(lease.devices)), lease.locks) as process:
            for event in process.events(OP_SECONDS):
                if isinstance(event, protocol.TestStarted):
                    running = event.test
                    tried.add(running)
                elif isinstance(event, protocol.WitnessChecked):
                    running = None
                    if event.passed:
                        return ""
                    if event.fault:
                        faults.append(event.fault)
        if running is None:
            return faults[0] if faults else ""
