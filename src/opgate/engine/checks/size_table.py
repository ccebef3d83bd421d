"""The lengths and the counts that are tried, by default and with `deep`."""

from opgate.engine.case import Case, Check
from opgate.engine.checks.counts import Counts
from opgate.engine.checks.sizes import Sizes
from opgate.engine.checks.stray_reads import StrayReads
from opgate.engine.checks.stray_writes import StrayWrites
from opgate.engine.checks.targets import Targets
from opgate.engine.mode import Observable
from opgate.model import DType

ODD = 67
"""No tile divides it."""
TILES = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)
AROUND_TILES = tuple(tile + step for tile in TILES for step in (-1, 0, 1))
MODEL_WIDTHS = (80, 96, 576, 768, 896, 1280, 1536, 2560, 3072, 3584, 5120, 8192, 11008, 14336)
BEYOND_INT16 = 37_501
BEYOND_UINT16 = 75_011
"""An eighth of the axis lies beyond the limit, which a sum in 16 bits still shows."""

ODD_TARGETS = Sizes("targets", [ODD], guards=[Targets("offset")], only_widths=True)
USUAL_WIDTHS = (ODD, 128, 257, 768, 1025, 4096)
_GUARDS = [StrayWrites()]
OF_OWN_OPS = (
    Sizes("short_axes", [3, 1, 0], guards=_GUARDS),
    Sizes("stray_reads", [ODD], guards=[StrayReads()], only_widths=True, guards_may_crash=True),
)
"""For the forward call of a user's own op. Built-in entries have samples with short axes."""


def size_checks(case: Case, deep: bool, has_fp32: bool) -> list[Check]:
    """Return the checks of a call's sizes. A gradient gets fewer, unless the op is pointwise: its reference is costly.

    A kernel's dtypes share their indexing, so they leave the costlier checks to fp32 if the op has it.
    """
    call = case.call
    is_eager = Observable.DEVICE in case.mode.observes  # any other mode builds a program for each shape
    leaves_to_fp32 = has_fp32 and call.dtype is not DType.FP32
    is_wide = leaves_to_fp32 and call.dtype in (DType.FP64, DType.INT64)
    if not deep:
        widths = Sizes("widths", USUAL_WIDTHS if is_eager else [ODD, 768], guards=_GUARDS, only_widths=True)
        has_long_axes = is_eager and not call.wanted and not leaves_to_fp32
        long_axes = [Sizes("long_axes", [BEYOND_UINT16])] if has_long_axes else []
        return [] if is_wide else [widths, *long_axes]
    is_cheap = not call.wanted or call.traits.pointwise
    more_widths = (
        sorted({*AROUND_TILES, *MODEL_WIDTHS} - {*USUAL_WIDTHS}) if is_cheap and is_eager and not is_wide else []
    )
    checks: list[Check] = [
        Sizes("widths", USUAL_WIDTHS, more_widths, _GUARDS),
        Sizes("long_axes", [BEYOND_UINT16, BEYOND_INT16] if is_cheap and not leaves_to_fp32 else [BEYOND_UINT16]),
    ]
    if call.wanted or is_wide or not is_eager:
        return checks
    checks.append(Counts("large_counts", 24, by_stride=False))
    if not call.traits.pointwise and not leaves_to_fp32:
        checks.append(Counts("huge_counts", 31, by_stride=True))
    return checks
