"""What both frameworks' runners check. A framework calls both Hygon's toolkit, DTK, and AMD's ROCm HIP."""

import re
from pathlib import Path

UNFIT_ADVICE = "install a build for this card's arch and this DTK"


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
