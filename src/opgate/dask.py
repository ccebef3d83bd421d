"""Makes a Dask worker offer its host's devices: `dask worker ADDRESS --preload opgate.dask`."""

import os
from collections import Counter
from typing import Any

from opgate.plugin import Host, loader
from opgate.run.cluster import require_tls, resource


def dask_setup(worker: Any) -> None:
    for address in (worker.scheduler.address, worker.listener.listen_address):
        require_tls(address)
    offers: Counter[str] = Counter()
    for name in os.environ.get("OPGATE_BACKENDS", "").lower().replace(",", " ").split() or loader.installed():
        for device in loader.detect(name, Host()).devices:
            for key in (resource(name), resource(name, device.arch)):
                offers[key] += worker.state.nthreads if device.shared else 1
    # Registration follows, and tells the scheduler.
    worker.state.total_resources.update(offers)
    worker.state.available_resources.update(offers)
