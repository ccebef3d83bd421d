"""What Dask's workers and its client must agree on: the names of resources, and when TLS is required."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from opgate.model import UsageError


def resource(backend: str, arch: str | None = None) -> str:
    return f"opgate-{backend}" + (f"-{arch.lower()}" if arch else "")


def require_tls(address: str) -> None:
    """Dask has no other authentication, and whoever reaches a scheduler can run code on every worker."""
    url = urlsplit(address if "://" in address else f"tcp://{address}")
    is_loopback = url.hostname == "localhost"
    with suppress(ValueError):
        is_loopback = ipaddress.ip_address(url.hostname or "").is_loopback
    if url.scheme != "tls" and not is_loopback:
        raise UsageError(f"{address} is not on loopback, so it needs TLS; use tls:// and certificates")
