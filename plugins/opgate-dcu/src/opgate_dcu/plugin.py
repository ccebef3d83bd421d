"""The hooks of the Hygon DCU backend."""

from collections.abc import Sequence
from typing import Any

from opgate.plugin import BackendSpec, Detection, Device, Health, Host, Install, RunnerRef, Source, hookimpl, hookspec
from opgate_dcu import chips, inventory, masks, topology
from opgate_dcu.chips import Chip
from opgate_dcu.errors import QUEUE_FAULTS

RUNNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "paddle": ("opgate_dcu.runner_paddle:DcuPaddleRunner", {"device": "gpu", "keys": ["GPU", "GPUDNN", "KPS"]}),
    "torch": ("opgate_dcu.runner_torch:DcuTorchRunner", {"device": "cuda"}),
}


class DcuSpec(BackendSpec):
    """The hooks of every backend, and the DCU backend's own."""

    @hookspec(firstresult=True)
    def opgate_dcu_chip(self, device_id: int, gfx_target_version: int) -> Chip | None:
        """Return the arch, dtypes and capabilities of a card. The version is KFD's, or 0 if KFD gives none."""


SPEC = DcuSpec


@hookimpl
def opgate_dcu_chip(device_id: int, gfx_target_version: int) -> Chip:
    return chips.identify(device_id, gfx_target_version)


@hookimpl
def opgate_detect(host: Host, hooks: Any) -> Detection:
    cards = topology.cards(host)
    if not cards:
        # /dev/kfd would not tell: AMD's driver makes it too.
        if host.path("/dev/mkfd").exists() and not host.pci():
            return Detection.unusable("/dev/mkfd is here, but sysfs shows no PCI bus and no KFD topology; mount /sys")
        return Detection.absent("looked for PCI devices 1d94:5xxx and 1d94:6xxx, and for Hygon cards in KFD's topology")
    obstacle = inventory.obstacle(host, cards)
    if obstacle:
        return Detection.unusable(obstacle)
    slots = masks.apply(host.env, inventory.slots(host, cards))
    visible = [slot for slot in slots if slot.card.is_dcu]
    if not visible:
        settings = " and ".join(f"{name}={value!r}" for name, value in masks.in_force(host.env).items())
        return Detection.unusable(f"no DCU is visible under {settings}")

    devices = []
    notes = []
    for slot in visible:
        card = slot.card
        row = slot.row
        if row is None:
            notes.append(f"hy-smi does not list the card at {card.address}")
            continue
        chip = hooks.opgate_dcu_chip(device_id=card.device_id, gfx_target_version=card.gfx_target_version)
        if chip is chips.UNKNOWN:
            identity = f"1d94:{card.device_id:04x} with gfx_target_version {card.gfx_target_version}"
            notes.append(f"the arch of {identity} is unknown, so every dtype is tried")
        capabilities = dict(chip.capabilities)
        device = Device(slot.number, row.model, chip.arch, row.memory_mib, chip.dtypes, capabilities, card.address)
        devices.append(device)
    distinct_notes = dict.fromkeys(notes)
    return Detection.usable(devices, "; ".join(distinct_notes))


@hookimpl
def opgate_runner(framework: str) -> RunnerRef | None:
    if framework not in RUNNERS:
        return None
    path, options = RUNNERS[framework]
    return RunnerRef(path, options, device_errors=QUEUE_FAULTS)


@hookimpl
def opgate_pin(devices: Sequence[Device]) -> dict[str, str | None]:
    # Detection has applied the outer masks, and an index counts from before them. With one mask left, the pin holds
    # however DTK combines several. Paddle's flag picks a card by its number under the old ones.
    return {
        masks.ROCR: None,
        masks.CUDA: None,
        "FLAGS_selected_gpus": None,
        masks.HIP: ",".join(str(device.index) for device in devices),
    }


@hookimpl
def opgate_health(host: Host, device: Device) -> Health:
    cards = topology.cards(host)
    obstacle = inventory.obstacle(host, cards)
    if obstacle:
        return Health(fit=False, reason=obstacle)
    slot = _slot_at(device.id, inventory.slots(host, cards))
    if slot is None or slot.row is None:
        return Health(fit=False, reason=f"the card at {device.id} is gone from sysfs, /dev/dri or hy-smi")
    if slot.number != device.index:
        reason = f"the card at {device.id} is now number {slot.number}, so its pin names another"
        return Health(fit=False, reason=reason)
    return Health(fit=True)


def _slot_at(address: str, slots: list[inventory.Slot]) -> inventory.Slot | None:
    for slot in slots:
        if slot.card.address == address:
            return slot
    return None


@hookimpl
def opgate_install(framework: str) -> Install | None:
    # Hygon's torch comes as wheel files for each DTK release, with no index.
    if framework != "paddle":
        return None
    return Install(("paddlepaddle-dcu",), "https://www.paddlepaddle.org.cn/packages/stable/dcu/")


@hookimpl
def opgate_source() -> Source:
    defines = ("PADDLE_WITH_HIP", "PADDLE_WITH_RCCL", "__HIPCC__", "HIP_VERSION=50700000", "CUDNN_VERSION_MIN(a,b,c)=0")
    cuda = ("PADDLE_WITH_CUDA", "PADDLE_WITH_NCCL", "__NVCC__", "CUDA_VERSION=12060", "CUDNN_VERSION_MIN(a,b,c)=1")
    return Source(
        ("GPU", "GPUDNN", "KPS"), defines, (".cc", ".cu", ".kps"), cmake_option="WITH_ROCM", twin_defines=cuda
    )
