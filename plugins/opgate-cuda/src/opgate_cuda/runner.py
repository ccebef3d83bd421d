"""What the CUDA runners of both frameworks share."""

import os
import re
from abc import abstractmethod

from opgate.worker import Runner, UnfitBuildError

# A run is planned without a lease, so another run may have the card. That says nothing of the build.
_TAKEN = re.compile("out of memory|busy or unavailable", re.IGNORECASE)
_FIX = "install a build whose CUDA version suits the card and its driver"


class CudaRunner(Runner):
    """A runner that tries a kernel before any test, and whose count of cards allows for MIG instances."""

    def attach(self, cards: int) -> None:
        """Check the count of cards, and that the build can run a kernel on the first."""
        problem = f"{self.build()} cannot run a kernel on this card"
        try:
            self._check_count(cards)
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

    def _check_count(self, cards: int) -> None:
        if "MIG-" in os.environ.get("CUDA_VISIBLE_DEVICES", ""):
            # However many MIG instances a process is given, CUDA may show it only one.
            count = self.device_count() or 0
            if 0 < count <= cards:
                return
        super().attach(cards)
