"""What both frameworks' runners check. A framework calls both Hygon's toolkit, DTK, and AMD's ROCm HIP."""

import re
from abc import abstractmethod
from pathlib import Path

from opgate.worker import Runner, UnfitBuildError

# A run is planned without a lease, so another run may have the card. That says nothing of the build.
_TAKEN = re.compile("out of memory|busy or unavailable", re.IGNORECASE)
_FIX = "install a build for this card's arch and this DTK"


class DcuRunner(Runner):
    """A runner that tries a kernel before any test."""

    def attach(self, cards: int) -> None:
        """Check the count of cards, and that the build can run a kernel on the first."""
        problem = f"{self.build()} cannot run a kernel on this card"
        try:
            super().attach(cards)
            total = self.add_on_card(1.5, 2.25)
        except UnfitBuildError:
            raise
        except Exception as error:
            if _TAKEN.search(str(error)):
                return
            cause = " ".join(str(error).split())[:300]
            raise UnfitBuildError(f"{problem} ({type(error).__name__}: {cause}); {_FIX}") from None
        if total != 3.75:  # a launch can fail in silence
            raise UnfitBuildError(f"{problem} (1.5 + 2.25 gave {total}); {_FIX}")

    @abstractmethod
    def add_on_card(self, left: float, right: float) -> float:
        """Return the sum of two numbers, as the card's fp32 kernel computes it."""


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
