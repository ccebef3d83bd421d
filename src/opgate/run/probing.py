"""The controller's side of probing, by which claims get their dtypes where the framework lists none."""

from collections.abc import Sequence

from opgate.model import DType, protocol
from opgate.run.leases import Lease
from opgate.run.process import UnfitError
from opgate.run.worker import Worker

OP_SECONDS = 60


def probe_dtypes(
    worker: Worker, lease: Lease, ops: Sequence[str], modules: tuple[str, ...]
) -> dict[str, tuple[DType, ...]]:
    """Return the dtypes of each op. One that ends a process of its own has refused nothing, and gets all."""
    probed: dict[str, tuple[DType, ...]] = {}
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
