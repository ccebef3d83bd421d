"""Makes a Dask worker offer its host's devices: `dask worker ADDRESS --preload opgate.dask`."""

import os
from collections import Counter
from typing import Any

from opgate.cli.logs import show_log
from opgate.plugin import Host, loader
from opgate.run.executors.cluster import require_tls, resource


def dask_setup(worker: Any) -> None:
    """Offer the devices that this host has as Dask resources. Dask calls this when a worker starts."""
    require_tls(worker.scheduler.address)
    require_tls(worker.listener.listen_address)
    show_log()
    named = os.environ.get("OPGATE_BACKENDS", "").lower().replace(",", " ").split()
    offers: Counter[str] = Counter()
    for name in named or loader.installed():
        for device in loader.detect(name, Host()).devices:
            amount = worker.state.nthreads if device.shared else 1
            offers[resource(name)] += amount
            offers[resource(name, device.arch)] += amount
    # Registration follows, and tells the scheduler.
    worker.state.total_resources.update(offers)
    worker.state.available_resources.update(offers)
