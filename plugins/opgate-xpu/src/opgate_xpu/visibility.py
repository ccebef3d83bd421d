"""The variables that hide cards from a process."""

from collections.abc import Mapping, Sequence

MASK = "XPU_VISIBLE_DEVICES"
MASKS = (MASK, "CUDA_VISIBLE_DEVICES")
"""The runtime obeys both. How they combine is not documented, so the first that is set is the only one kept."""
SELECTORS = (*MASKS, "XPULINK_VISIBLE_DEVICES", "FLAGS_selected_xpus")


class MaskError(Exception):
    """The mask leaves no card, or it is not known which it leaves."""


def visible(env: Mapping[str, str], count: int) -> list[int]:
    """Return the indices that the mask leaves of `count` cards, in the mask's order."""
    for name in MASKS:
        if name in env:
            return _parse_mask(name, env[name], count)
    return list(range(count))


def _parse_mask(name: str, value: str, count: int) -> list[int]:
    entries = [entry.strip() for entry in value.split(",")]
    if entries == [""]:
        raise MaskError(f"{name} is empty, which hides every card; unset it, or set {MASK}")
    valid_entries = {str(index) for index in range(count)}
    has_repeats = len(set(entries)) < len(entries)
    if has_repeats or not valid_entries.issuperset(entries):
        raise MaskError(f"{name} is {value!r}; set {MASK} to distinct indices from 0 to {count - 1}")
    return [int(entry) for entry in entries]


def pin(indices: Sequence[int]) -> dict[str, str | None]:
    """Return the environment that shows only the cards at `indices`, with every other selector unset."""
    env: dict[str, str | None] = dict.fromkeys(SELECTORS)
    env[MASK] = ",".join(str(index) for index in indices)
    return env
