"""What both frameworks' runners check."""

import os
import re
from abc import abstractmethod

from opgate.worker import Runner, UnfitBuildError

# A run is planned without a lease, so another run may have the card. That says nothing of the build.
_TAKEN = re.compile("out of memory|memory not enough|busy", re.IGNORECASE)
_FIX = "install a build for this card's generation and this runtime"


class XpuRunner(Runner):
    """A runner that tries a kernel before any test."""

    def attach(self, cards: int) -> None:
        """Check the count of cards, and that the build can run a kernel on the first."""
        problem = f"{self.build()} cannot run a kernel on this card"
        try:
            self.check_cards(cards)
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

    def check_cards(self, cards: int) -> None:
        """Check that the framework sees the cards that it was given."""
        super().attach(cards)


def refuse_simulator() -> None:
    """Raise `UnfitBuildError` if the environment switches on the XPU simulator."""
    switched_on = []
    for name, value in sorted(os.environ.items()):
        is_switch = name.startswith("XPUSIM_") or name == "XPU_SIMULATOR_MODE"
        if is_switch and value not in ("", "0"):
            switched_on.append(name)
    if switched_on:
        raise UnfitBuildError(f"a simulator's results prove nothing about a card; unset {', '.join(switched_on)}")
