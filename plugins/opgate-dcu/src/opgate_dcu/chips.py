"""From a card's identity to what it can do. Model names play no part: one chip is sold under several."""

from dataclasses import dataclass, field

from opgate.plugin import DType


@dataclass(frozen=True)
class Chip:
    """The arch, dtypes and capabilities of a DCU."""

    arch: str
    dtypes: tuple[DType, ...]
    capabilities: dict[str, int | str] = field(default_factory=dict)


# A dtype is left out only where it is known to be missing, because its cells then leave the count.
# One without a matrix unit still runs on the vector units or by emulation, as bf16 does on gfx906.
WITHOUT_FP8 = tuple(dtype for dtype in DType if dtype not in (DType.FP8_E4M3, DType.FP8_E5M2))
UNKNOWN = Chip("unknown", tuple(DType))
CHIPS = {
    chip.arch: chip
    for chip in (
        Chip("gfx906", WITHOUT_FP8, {"wavefront_size": 64}),
        Chip("gfx926", WITHOUT_FP8, {"wavefront_size": 64}),
        Chip("gfx928", WITHOUT_FP8, {"wavefront_size": 64}),
        Chip("gfx936", WITHOUT_FP8, {"wavefront_size": 64}),
        Chip("gfx938", tuple(DType), {"wavefront_size": 64}),
    )
}
# Only the ids whose arch is confirmed.
BY_DEVICE_ID = {0x54B7: "gfx906", 0x55B7: "gfx906", 0x61B7: "gfx926", 0x62B7: "gfx926", 0x6210: "gfx928"}


def identify(device_id: int, gfx_target_version: int) -> Chip:
    """Return the chip that KFD's version names, or else the chip of the PCI device id, or else `UNKNOWN`."""
    arch = _arch_name(gfx_target_version)
    if arch not in CHIPS:
        arch = BY_DEVICE_ID.get(device_id, "")
    return CHIPS.get(arch, UNKNOWN)


def _arch_name(version: int) -> str:
    if version == 90106:  # the Z100 series, which the rule below would call gfx916
        return "gfx906"
    major = version // 10000
    minor = version // 100 % 100
    stepping = version % 100
    return f"gfx{major}{minor:x}{stepping:x}"
