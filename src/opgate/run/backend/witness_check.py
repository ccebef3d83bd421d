"""Checks the witness on known kernels, before a backend's sessions begin."""

from opgate.model import Cell, DType, protocol
from opgate.run.backend.probing import OP_SECONDS
from opgate.run.cards.leases import Lease
from opgate.run.workers.worker import Worker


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
