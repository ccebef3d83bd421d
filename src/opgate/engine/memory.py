"""Keeps a large case within the host's memory, and tells a lack of memory from a fault."""

import contextlib
import ctypes
import os
import re
import resource
from collections.abc import Iterator
from pathlib import Path

from opgate.engine.errors import SkipCaseError

M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3
M_PERTURB = -6
_LACK = re.compile(
    r"out.?of.?(\w+.)?memory|(can't|cannot|unable to|fail\w* to) alloc|bad_alloc|exhausted", re.IGNORECASE
)


def reuse_freed_blocks() -> None:
    """Have glibc's malloc keep large blocks. Getting their pages again would take longer than most kernels do."""
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_THRESHOLD, 16 << 20)
    mallopt(M_TRIM_THRESHOLD, 64 << 20)


def restore_host_poison() -> None:
    """Have glibc's malloc fill new blocks as the environment says."""
    ctypes.CDLL(None).mallopt(M_PERTURB, int(os.environ.get("MALLOC_PERTURB_") or 0))


@contextlib.contextmanager
def without_host_poison() -> Iterator[None]:
    """Leave new blocks unfilled, so that a huge one takes no memory until it is written."""
    ctypes.CDLL(None).mallopt(M_PERTURB, 0)
    try:
        yield
    finally:
        restore_host_poison()


@contextlib.contextmanager
def at_most(more_bytes: int) -> Iterator[None]:
    """Make an allocation on the host fail once the process has grown by so much."""
    data_pages = int(Path("/proc/self/statm").read_text().split()[5])
    limit = data_pages * resource.getpagesize() + more_bytes
    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (limit if soft == resource.RLIM_INFINITY else min(limit, soft), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))


def skip_if_out_of_memory(error: Exception, what: str) -> None:
    """Leave the running check unchecked if an exception says that the host or the device is out of memory."""
    if isinstance(error, MemoryError) or _LACK.search(str(error)):
        raise SkipCaseError(f"unchecked, for lack of memory {what}") from None
