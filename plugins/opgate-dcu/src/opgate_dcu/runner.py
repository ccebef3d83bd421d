"""Tells Hygon's toolkit, DTK, from AMD's ROCm. A framework calls both HIP."""

import re
from pathlib import Path


def hip_runtime() -> str:
    """Return the real path of the HIP library that this process has loaded, or an empty string."""
    try:
        maps = Path("/proc/self/maps").read_text(errors="replace")
    except OSError:
        return ""
    found = re.search(r"/.*/lib(galaxyhip|amdhip64)[^/\n]*$", maps, re.MULTILINE)
    return found[0] if found else ""


def is_dtk(runtime: str) -> bool:
    """Return whether the HIP library at the path `runtime` belongs to DTK."""
    return bool(re.search(r"/dtk(-[^/]*)?/|/libgalaxyhip", runtime))
