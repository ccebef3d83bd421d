"""What CUDA_VISIBLE_DEVICES leaves."""

from collections.abc import Mapping, Sequence

from opgate.plugin import Device

VARIABLE = "CUDA_VISIBLE_DEVICES"


def is_ambiguous(env: Mapping[str, str], models: Sequence[str]) -> bool:
    """CUDA numbers unlike cards by its own guess at their speed, which no tool shows."""
    by_number = any(entry.strip().isdecimal() for entry in env.get(VARIABLE, "").split(","))
    return by_number and len(set(models)) > 1 and env.get("CUDA_DEVICE_ORDER") != "PCI_BUS_ID"


def visible(env: Mapping[str, str], cards: Mapping[str, Sequence[Device]]) -> list[Device]:
    """`cards` holds, by UUID and in bus order, each card's devices: itself, or its MIG instances."""
    if VARIABLE not in env:
        return [device for devices in cards.values() for device in devices]
    # To name a partitioned card is to name its first instance.
    by_number = {str(number): devices[0] for number, devices in enumerate(cards.values()) if devices}
    by_uuid = {uuid: devices[0] for uuid, devices in cards.items() if devices}
    by_uuid |= {device.id: device for devices in cards.values() for device in devices}
    chosen: list[Device] = []
    for entry in map(str.strip, env[VARIABLE].split(",")):
        if entry.startswith(("GPU-", "MIG-")):
            named = [device for uuid, device in by_uuid.items() if uuid.startswith(entry)]
        else:
            named = [by_number[entry]] if entry in by_number else []
        if len(named) != 1:
            break
        if named[0] in chosen:
            return []  # a repeat spoils the whole list
        chosen += named
    return chosen
