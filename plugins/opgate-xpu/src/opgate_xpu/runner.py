"""What both frameworks' runners check."""

import os

from opgate.worker import UnfitBuildError

UNFIT_ADVICE = "install a build for this card's generation and this runtime"


def refuse_simulator() -> None:
    """Raise `UnfitBuildError` if the environment switches on the XPU simulator."""
    switched_on = []
    for name, value in sorted(os.environ.items()):
        is_switch = name.startswith("XPUSIM_") or name == "XPU_SIMULATOR_MODE"
        if is_switch and value not in ("", "0"):
            switched_on.append(name)
    if switched_on:
        raise UnfitBuildError(f"a simulator's results prove nothing about a card; unset {', '.join(switched_on)}")
