"""What each compute capability can do."""

from dataclasses import dataclass, field

from opgate.plugin import DType

UNKNOWN = "unknown"
SINCE = {DType.FP16: (5, 3), DType.BF16: (8, 0), DType.FP8_E4M3: (8, 9), DType.FP8_E5M2: (8, 9)}


@dataclass(frozen=True)
class Generation:
    """The arch, dtypes and capabilities that cards of one compute capability share."""

    arch: str
    dtypes: tuple[DType, ...]
    capabilities: dict[str, int | str] = field(default_factory=lambda: {"warp_size": 32})


def of(capability: tuple[int, int] | None) -> Generation:
    """Return the generation of a compute capability. None stands for a driver that gives no capability."""
    if capability is None:
        # A dtype left out would take its cells out of the count, so here the tests decide.
        return Generation(UNKNOWN, tuple(DType))
    dtypes = tuple(dtype for dtype in DType if capability >= SINCE.get(dtype, (0, 0)))
    major, minor = capability
    return Generation(f"sm_{major}{minor}", dtypes)


def at_least(arch: str, number: int) -> bool:
    """Return whether `arch` is known to be sm_`number` or later."""
    digits = arch.removeprefix("sm_")
    return digits.isdecimal() and int(digits) >= number


def is_before(arch: str, number: int) -> bool:
    """Return whether `arch` is known to be older than sm_`number`."""
    return at_least(arch, 0) and not at_least(arch, number)
