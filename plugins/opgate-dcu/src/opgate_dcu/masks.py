"""The visibility variables of a ROCm stack, which apply one after the other."""

from collections.abc import Mapping

from opgate_dcu.inventory import Slot

ROCR, HIP, CUDA = "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"


def in_force(env: Mapping[str, str]) -> dict[str, str]:
    """In the order in which they apply. HIP reads CUDA's variable only when its own is unset."""
    return {name: env[name] for name in (ROCR, HIP if HIP in env else CUDA) if name in env}


def apply(env: Mapping[str, str], slots: list[Slot]) -> list[Slot]:
    for name, value in in_force(env).items():
        names = {str(position): slot for position, slot in enumerate(slots)}
        names |= {f"gpu-{slot.card.unique_id:016x}": slot for slot in slots if slot.card.unique_id}
        slots = []
        for entry in value.lower().split(","):
            slot = names.get(entry.strip())
            if slot is None or (name == ROCR and slot in slots):
                break
            if slot not in slots:
                slots.append(slot)
    return slots
