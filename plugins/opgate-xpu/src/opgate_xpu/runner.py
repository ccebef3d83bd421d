"""What both frameworks' runners check."""

import os

from opgate.worker import UnfitBuildError


def refuse_simulator() -> None:
    names = (name for name in os.environ if name.startswith("XPUSIM_") or name == "XPU_SIMULATOR_MODE")
    if switched_on := sorted(name for name in names if os.environ[name] not in ("", "0")):
        raise UnfitBuildError(f"a simulator's results prove nothing about a card; unset {', '.join(switched_on)}")
