"""The visibility variables of a ROCm stack, which apply one after the other."""

from collections.abc import Mapping

from opgate_dcu.inventory import Slot

ROCR = "ROCR_VISIBLE_DEVICES"
HIP = "HIP_VISIBLE_DEVICES"
CUDA = "CUDA_VISIBLE_DEVICES"


def in_force(env: Mapping[str, str]) -> dict[str, str]:
    """Return the masks that are set and take effect, in the order in which they apply."""
    # HIP reads CUDA's variable only when its own is unset.
    second = HIP if HIP in env else CUDA
    return {name: env[name] for name in (ROCR, second) if name in env}


def apply(env: Mapping[str, str], slots: list[Slot]) -> list[Slot]:
    """Return the slots that are left after every mask in force."""
    for variable, value in in_force(env).items():
        slots = _apply_mask(variable, value, slots)
    return slots


def _apply_mask(variable: str, value: str, slots: list[Slot]) -> list[Slot]:
    by_name = {}
    for position, slot in enumerate(slots):
        by_name[str(position)] = slot
        if slot.card.unique_id:
            by_name[f"gpu-{slot.card.unique_id:016x}"] = slot

    visible: list[Slot] = []
    for entry in value.lower().split(","):
        named = by_name.get(entry.strip())
        if named is None:
            break
        if named not in visible:
            visible.append(named)
        elif variable == ROCR:
            break  # a repeat ends ROCr's list, while HIP passes over it
    return visible
