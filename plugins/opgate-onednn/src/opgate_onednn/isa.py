"""oneDNN's instruction sets on x86-64: which a CPU has, and which a cap leaves."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Isa:
    """An instruction set, under oneDNN's name."""

    name: str
    flags: tuple[str, ...]
    """What /proc/cpuinfo must list, beyond the flags of `includes`."""
    includes: tuple[str, ...] = ()


# From weakest to strongest. The order is partial: the AVX2_VNNI sets are not part of AVX512_CORE.
ISAS = {
    isa.name: isa
    for isa in (
        Isa("sse41", ("sse4_1",)),
        Isa("avx", ("avx",), ("sse41",)),
        Isa("avx2", ("avx2",), ("avx",)),
        Isa("avx2_vnni", ("avx_vnni",), ("avx2",)),
        Isa("avx2_vnni_2", ("avx_vnni_int8", "avx_ne_convert"), ("avx2_vnni",)),
        Isa("avx512_core", ("avx512f", "avx512bw", "avx512vl", "avx512dq"), ("avx2",)),
        Isa("avx512_core_vnni", ("avx512_vnni",), ("avx512_core",)),
        Isa("avx512_core_bf16", ("avx512_bf16",), ("avx512_core_vnni",)),
        Isa("avx512_core_fp16", ("avx512_fp16",), ("avx512_core_bf16", "avx2_vnni")),
        Isa("avx512_core_amx", ("amx_tile", "amx_int8", "amx_bf16"), ("avx512_core_fp16",)),
        Isa("avx512_core_amx_fp16", ("amx_fp16",), ("avx512_core_amx",)),
    )
}
ALIASES = {
    "avx10_1_512": "avx512_core_fp16",
    "avx10_1_512_amx": "avx512_core_amx",
    "avx10_1_512_amx_fp16": "avx512_core_amx_fp16",
}


def implied(name: str) -> set[str]:
    """Return the named instruction set, and every set that is part of it."""
    names = {name}
    for included in ISAS[name].includes:
        names |= implied(included)
    return names


def requested_cap(env: Mapping[str, str]) -> str:
    """Return the instruction set at which the environment caps oneDNN, or an empty string."""
    cap = (env.get("ONEDNN_MAX_CPU_ISA") or env.get("DNNL_MAX_CPU_ISA") or "").lower()
    return ALIASES.get(cap, cap)


def effective(flags: Collection[str], cap: str) -> str | None:
    """Return the strongest instruction set that oneDNN will use. An unknown cap is ignored, as oneDNN ignores it."""
    allowed = implied(cap) if cap in ISAS else ISAS.keys()
    for name in reversed(ISAS):
        if name in allowed and _cpu_supports(name, flags):
            return name
    return None


def _cpu_supports(name: str, flags: Collection[str]) -> bool:
    required: list[str] = []
    for included in implied(name):
        required.extend(ISAS[included].flags)
    return all(flag in flags for flag in required)
