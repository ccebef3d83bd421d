"""What CUDA_VISIBLE_DEVICES leaves."""

from collections.abc import Mapping, Sequence
from itertools import chain

from opgate.plugin import Device

VARIABLE = "CUDA_VISIBLE_DEVICES"


def is_ambiguous(env: Mapping[str, str], models: Sequence[str]) -> bool:
    """Return whether the mask numbers unlike cards. CUDA orders those by a guess at speed, which no tool shows."""
    entries = env.get(VARIABLE, "").split(",")
    by_number = any(entry.strip().isdecimal() for entry in entries)
    mixed_models = len(set(models)) > 1
    in_bus_order = env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
    return by_number and mixed_models and not in_bus_order


def visible(env: Mapping[str, str], cards: Mapping[str, Sequence[Device]]) -> list[Device]:
    """Return the devices that the mask leaves, in the mask's order.

    `cards` holds, by UUID and in bus order, each card's devices: the card itself, or its MIG instances.
    """
    every_device = list(chain.from_iterable(cards.values()))
    if VARIABLE not in env:
        return every_device

    by_number = {}
    by_uuid = {}
    for number, (uuid, devices) in enumerate(cards.items()):
        if devices:
            # To name a partitioned card is to name its first instance.
            by_number[str(number)] = devices[0]
            by_uuid[uuid] = devices[0]
    for device in every_device:
        by_uuid[device.id] = device

    chosen: list[Device] = []
    for entry in env[VARIABLE].split(","):
        named = _look_up(entry.strip(), by_number, by_uuid)
        if named is None:
            break
        if named in chosen:
            return []  # a repeat spoils the whole list
        chosen.append(named)
    return chosen


def _look_up(entry: str, by_number: Mapping[str, Device], by_uuid: Mapping[str, Device]) -> Device | None:
    """Return the device that an entry of the mask names, by number or by a unique prefix of a UUID."""
    if not entry.startswith(("GPU-", "MIG-")):
        return by_number.get(entry)
    matches = [device for uuid, device in by_uuid.items() if uuid.startswith(entry)]
    return matches[0] if len(matches) == 1 else None
