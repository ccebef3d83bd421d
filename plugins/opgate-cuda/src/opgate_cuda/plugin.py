"""Finds NVIDIA cards, and confines jobs to them."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from opgate.plugin import (
    BackendSpec,
    Cell,
    Detection,
    Device,
    Health,
    Host,
    Install,
    RunnerRef,
    Source,
    Tolerance,
    hookimpl,
    hookspec,
)
from opgate_cuda import generations, mask, nodes, smi, tf32
from opgate_cuda.errors import STICKY_ERRORS
from opgate_cuda.generations import Generation

CUDA_12_DRIVER = 525
CUDA_13_DRIVER = 580


class CudaSpec(BackendSpec):
    """The hooks of every backend, and the CUDA backend's own."""

    @hookspec(firstresult=True)
    def opgate_cuda_generation(self, model: str, compute_capability: tuple[int, int] | None) -> Generation | None:
        """Return the arch, dtypes and capabilities of a card. An old driver gives no compute capability."""


SPEC = CudaSpec


@hookimpl
def opgate_cuda_generation(compute_capability: tuple[int, int] | None) -> Generation:
    return generations.of(compute_capability)


@hookimpl
def opgate_detect(host: Host, hooks: Any) -> Detection:
    if not nodes.has_hardware(host):
        return Detection.absent(nodes.LOOKED_FOR)
    # The tool comes first: on a host that has just booted, it is what creates the nodes.
    gpus = smi.query(host)
    instances = smi.mig_instances(host)

    cards: dict[str, list[Device]] = {}
    notes = []
    models = []
    indices = count()
    for gpu in gpus:
        closed_node = nodes.closed_node(host, gpu)
        if closed_node:
            notes.append(f"{closed_node} does not open read-write")
            continue
        if not gpu.uuid:
            return Detection.unusable(f"{smi.TOOL} gives no UUID for {gpu.name}, so no job can be pinned to it")
        devices = _devices(host, hooks, gpu, instances.get(gpu.uuid, []))
        cards[gpu.uuid] = [replace(device, index=next(indices)) for device in devices]
        models.append(gpu.name)
        if not devices:
            notes.append(f"{gpu.name} is in MIG mode and has no instance")

    if mask.is_ambiguous(host.env, models):
        fix = "name them by UUID, or set CUDA_DEVICE_ORDER=PCI_BUS_ID"
        return Detection.unusable(f"{mask.VARIABLE} numbers cards of different models; {fix}")
    visible = mask.visible(host.env, cards)
    if any(cards.values()) and not visible:
        notes.append(f"{mask.VARIABLE}={host.env[mask.VARIABLE]!r} leaves no card")
    if any(device.arch == generations.UNKNOWN for device in visible):
        notes.append("the driver gives no compute capability, so the arch is unknown and no dtype is ruled out")
    distinct_notes = dict.fromkeys(notes)
    return Detection.usable(visible, "; ".join(distinct_notes))


def _devices(host: Host, hooks: Any, gpu: smi.Gpu, instances: Sequence[smi.MigInstance]) -> list[Device]:
    """Return the devices of a card, not yet numbered: the whole card, or its MIG instances."""
    generation = hooks.opgate_cuda_generation(model=gpu.name, compute_capability=gpu.compute_capability)
    capabilities = {**generation.capabilities, "driver": gpu.driver, **tf32.capabilities(host.env)}
    whole = Device(0, gpu.name, generation.arch, gpu.memory_mib, generation.dtypes, capabilities, gpu.uuid)
    if not gpu.mig_enabled and not instances:
        return [whole]
    # A profile's name only rounds its memory.
    part = replace(whole, memory_mib=None, capabilities={**capabilities, "mig_parent": gpu.uuid})
    return [replace(part, model=f"{gpu.name} MIG {instance.profile}", id=instance.uuid) for instance in instances]


@hookimpl
def opgate_runner(framework: str) -> RunnerRef | None:
    if framework == "paddle":
        options = {"device": "gpu", "keys": ["GPU", "GPUDNN", "KPS"]}
        return RunnerRef("opgate_cuda.runner_paddle:CudaPaddleRunner", options, device_errors=STICKY_ERRORS)
    if framework == "torch":
        # torch starts CUDA on first use and not on import.
        path = "opgate_cuda.runner_torch:CudaTorchRunner"
        return RunnerRef(path, {"device": "cuda"}, fork=True, device_errors=STICKY_ERRORS)
    return None


@hookimpl
def opgate_pin(devices: Sequence[Device]) -> dict[str, str | None]:
    return {
        mask.VARIABLE: ",".join(device.id for device in devices),
        "FLAGS_selected_gpus": None,  # Paddle's default card, numbered under the mask that this one replaces
        "PYTORCH_NVML_BASED_CUDA_CHECK": "1",  # or a module that asks for CUDA on import would spoil the fork
    }


@hookimpl
def opgate_groups(devices: Sequence[Device], count: int) -> list[list[Device]] | None:
    # CUDA may show a process only one MIG instance, and no whole card beside it.
    whole_cards = [device for device in devices if "mig_parent" not in device.capabilities]
    return [whole_cards] if len(whole_cards) >= count else None


@hookimpl
def opgate_health(host: Host, device: Device) -> Health:
    card_uuid = str(device.capabilities.get("mig_parent", device.id))
    is_mig_instance = card_uuid != device.id
    gpu = _query_card(host, card_uuid)
    if gpu is None or (is_mig_instance and not _has_instance(host, card_uuid, device.id)):
        return Health(fit=False, reason=f"{smi.TOOL} no longer lists {device.id}")
    if gpu.ecc_errors:
        reason = f"{card_uuid} has had {gpu.ecc_errors} uncorrected ECC error(s) since its driver loaded"
        return Health(fit=False, reason=reason)
    closed_node = nodes.closed_node(host, gpu)
    if closed_node:
        return Health(fit=False, reason=f"{closed_node} no longer opens")
    return Health(fit=True)


def _query_card(host: Host, uuid: str) -> smi.Gpu | None:
    # Asked alone, so that a card that fell off the bus does not condemn its neighbours.
    for gpu in smi.query(host, f"--id={uuid}"):
        if gpu.uuid == uuid:
            return gpu
    return None


def _has_instance(host: Host, card_uuid: str, instance_uuid: str) -> bool:
    instances = smi.mig_instances(host).get(card_uuid, [])
    return any(instance.uuid == instance_uuid for instance in instances)


@hookimpl
def opgate_install(framework: str, device: Device) -> Install | None:
    if framework == "torch":
        return _torch(device)
    if framework == "paddle":
        index = f"https://www.paddlepaddle.org.cn/packages/stable/{_toolkit(device)}/"
        # The floor keeps pip from settling for a 2.x wheel from another index.
        return Install(("paddlepaddle-gpu>=3",), index)
    return None


def _torch(device: Device) -> Install | None:
    """Return the newest torch whose ordinary wheel suits the card and its driver, or None if no recent one does."""
    if _driver_is_before(device, CUDA_12_DRIVER):
        return None
    if generations.is_before(device.arch, 70):
        return Install(("torch>=2.7,<2.8",))  # CUDA 12.6
    if generations.is_before(device.arch, 75) or _driver_is_before(device, CUDA_13_DRIVER):
        return Install(("torch>=2.8,<2.11",))  # CUDA 12.8
    return Install(("torch",))  # CUDA 13


def _driver_is_before(device: Device, version: int) -> bool:
    """Return whether the card's driver is known to be older than a major version."""
    major, _, _ = str(device.capabilities.get("driver", "")).partition(".")
    return major.isdecimal() and int(major) < version


def _toolkit(device: Device) -> str:
    """Return the CUDA toolkit whose Paddle wheel suits the card and its driver."""
    if generations.at_least(device.arch, 100):
        return "cu129"
    if _driver_is_before(device, CUDA_12_DRIVER):
        return "cu118"
    return "cu126"


@hookimpl
def opgate_tolerance(cell: Cell, device: Device, framework: str) -> Tolerance | None:
    return tf32.tolerance(cell, device, framework)


@hookimpl
def opgate_source() -> Source:
    # The official wheel's options, with CUDA 12.6 and cuDNN 9.
    defines = (
        "PADDLE_WITH_CUDA",
        "PADDLE_WITH_NCCL",
        "PADDLE_WITH_CUTLASS",
        "PADDLE_WITH_FLASHATTN",
        "PADDLE_WITH_CUDNN_FRONTEND",
        "CUDA_VERSION=12060",
        "CUDNN_VERSION=90500",
        "CUDNN_VERSION_MIN(a,b,c)=1",
        "NCCL_VERSION_CODE=22500",
        "CUDA_ARCH_FP16_SUPPORTED(a)=1",
        "__NVCC__",
        "__CUDACC__",
        "PADDLE_CUDA_BF16",
    )
    hip = ("PADDLE_WITH_HIP", "PADDLE_WITH_RCCL", "__HIPCC__", "HIP_VERSION=50700000", "CUDNN_VERSION_MIN(a,b,c)=0")
    return Source(keys=("GPU", "GPUDNN", "KPS"), defines=defines, suffixes=(".cc", ".cu", ".kps"), twin_defines=hip)
