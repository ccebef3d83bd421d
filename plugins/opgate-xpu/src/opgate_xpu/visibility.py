"""The variables that hide cards from a process."""

from collections.abc import Mapping, Sequence

MASK = "XPU_VISIBLE_DEVICES"
MASKS = (MASK, "CUDA_VISIBLE_DEVICES")
"""The runtime obeys both. How they combine is not documented, so the first that is set is the only one kept."""
SELECTORS = (*MASKS, "XPULINK_VISIBLE_DEVICES", "FLAGS_selected_xpus")


class MaskError(Exception):
    """The mask leaves no card, or it is not known which it leaves."""


def visible(env: Mapping[str, str], count: int) -> list[int]:
    """The indices that the mask leaves of `count` cards, in its order."""
    name = next((name for name in MASKS if name in env), None)
    if name is None:
        return list(range(count))
    entries = [entry.strip() for entry in env[name].split(",")]
    if entries == [""]:
        raise MaskError(f"{name} is empty, which hides every card; unset it, or set {MASK}")
    if len(set(entries)) < len(entries) or not set(entries) <= set(map(str, range(count))):
        raise MaskError(f"{name} is {env[name]!r}; set {MASK} to distinct indices from 0 to {count - 1}")
    return [int(entry) for entry in entries]


def pin(indices: Sequence[int]) -> dict[str, str | None]:
    return {**dict.fromkeys(SELECTORS), MASK: ",".join(map(str, indices))}
