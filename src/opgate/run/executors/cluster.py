"""What Dask's workers and its client must agree on: the names of resources, and when TLS is required."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from opgate.model import UsageError


@dataclass(frozen=True)
class Cluster:
    """How to reach a scheduler."""

    address: str
    wait: float
    """The seconds to wait for a worker that fits."""
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None


def resource(backend: str, arch: str | None = None) -> str:
    """Return the name of the Dask resource that stands for a backend's cards, or for its cards of one arch."""
    if arch:
        return f"opgate-{backend}-{arch.lower()}"
    return f"opgate-{backend}"


def require_tls(address: str) -> None:
    """Refuse a scheduler's address that neither uses TLS nor is on loopback.

    Dask has no other authentication, and whoever reaches a scheduler can run code on every worker.
    """
    url = urlsplit(address if "://" in address else f"tcp://{address}")
    if url.scheme != "tls" and not _is_loopback(url.hostname or ""):
        raise UsageError(f"{address} is not on loopback, so it needs TLS; use tls:// and certificates")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
