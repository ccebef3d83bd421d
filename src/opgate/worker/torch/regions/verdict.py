"""Turns the judging of a region's call into a verdict."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from pathlib import Path

from opgate.engine.errors import NoReferenceError
from opgate.worker.live.capture import Captured
from opgate.worker.live.judge import Outcome, Verdict
from opgate.worker.torch.regions.call import RegionCall
from opgate.worker.torch.regions.judge import RegionJudge
from opgate.worker.torch.regions.script import write_script


def verdict_of_region(
    call: RegionCall | None, captured: Captured, floor: float, library: ctypes.CDLL, device: str, imports: Sequence[str]
) -> Verdict:
    """Do as `Judge.verdict` does. A script runs on `device`, after the `imports`."""
    if call is None or not captured.outputs:
        raise NoReferenceError("it gives no tensor that could be checked")
    judge = RegionJudge(call, captured, floor, library)
    wrong = judge.wrong_results()
    if wrong:

        def write(path: Path) -> str:
            write_script(path, call, judge.inputs, wrong[0], device, imports)
            return "the script has the whole region, and its data is not shrunk"

        return Verdict(Outcome.WRONG, "\n".join(result.mismatch.message for result in wrong), write_script=write)
    if captured.changed and not call.sources:
        return Verdict(Outcome.WRONG, f"the call changed input {captured.changed[0]}")
    if not judge.is_conclusive:
        return Verdict(Outcome.UNCHECKED, "rounding moves its results so far that zeros would pass")
    return Verdict(Outcome.RIGHT)
