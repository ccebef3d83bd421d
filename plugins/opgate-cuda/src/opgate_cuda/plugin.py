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
from opgate_cuda.generations import Generation

# After one of these, every CUDA call in the process fails. Running out of memory is not among them.
STICKY_ERRORS = (
    r"an illegal (memory access|instruction) was encountered",
    r"device-side assert triggered",
    r"unspecified launch failure",
    r"the launch timed out and was terminated",
    r"uncorrectable (ECC|NVLink) error",
    r"CUDA error.{0,8}(misaligned address|hardware stack error|invalid program counter)",
)


class CudaSpec(BackendSpec):
    @hookspec(firstresult=True)
    def opgate_cuda_generation(self, model: str, compute_capability: tuple[int, int] | None) -> Generation | None:
        """The arch, dtypes and capabilities of a card. An old driver gives no compute capability."""


SPEC = CudaSpec


@hookimpl
def opgate_cuda_generation(compute_capability: tuple[int, int] | None) -> Generation:
    return generations.of(compute_capability)


@hookimpl
def opgate_detect(host: Host, hooks: Any) -> Detection:
    if not nodes.has_hardware(host):
        return Detection.absent(nodes.LOOKED_FOR)
    # The tool comes first: on a host that has just booted, it is what creates the nodes.
    gpus, instances = smi.query(host), smi.mig_instances(host)
    cards: dict[str, list[Device]] = {}
    notes, models, numbers = [], [], count()
    for gpu in gpus:
        if node := nodes.closed_node(host, gpu):
            notes.append(f"{node} does not open read-write")
        elif not gpu.uuid:
            return Detection.unusable(f"{smi.TOOL} gives no UUID for {gpu.name}, so no job can be pinned to it")
        else:
            devices = _devices(host, hooks, gpu, instances.get(gpu.uuid, []))
            cards[gpu.uuid] = [replace(device, index=next(numbers)) for device in devices]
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
    return Detection.usable(visible, "; ".join(dict.fromkeys(notes)))


def _devices(host: Host, hooks: Any, gpu: smi.Gpu, instances: Sequence[smi.MigInstance]) -> list[Device]:
    generation = hooks.opgate_cuda_generation(model=gpu.name, compute_capability=gpu.compute_capability)
    capabilities = {**generation.capabilities, "driver": gpu.driver}
    if host.env.get("NVIDIA_TF32_OVERRIDE") == "0":
        capabilities["tf32"] = "off"
    whole = Device(0, gpu.name, generation.arch, gpu.memory_mib, generation.dtypes, capabilities, gpu.uuid)
    if not gpu.mig_enabled and not instances:
        return [whole]
    # A profile's name only rounds its memory.
    part = replace(whole, memory_mib=None, capabilities={**capabilities, "mig_parent": gpu.uuid})
    return [replace(part, model=f"{gpu.name} MIG {each.profile}", id=each.uuid) for each in instances]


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
def opgate_health(host: Host, device: Device) -> Health:
    uuid = str(device.capabilities.get("mig_parent", device.id))
    # Asked alone, so that a card that fell off the bus does not condemn its neighbours.
    gpu = next((each for each in smi.query(host, f"--id={uuid}") if each.uuid == uuid), None)
    if gpu is None or (uuid != device.id and not _has_instance(host, uuid, device.id)):
        return Health(False, f"{smi.TOOL} no longer lists {device.id}")
    if gpu.ecc_errors:
        return Health(False, f"{uuid} has had {gpu.ecc_errors} uncorrected ECC error(s) since its driver loaded")
    if node := nodes.closed_node(host, gpu):
        return Health(False, f"{node} no longer opens")
    return Health(True)


def _has_instance(host: Host, card: str, uuid: str) -> bool:
    return any(each.uuid == uuid for each in smi.mig_instances(host).get(card, []))


@hookimpl
def opgate_install(framework: str, device: Device) -> Install | None:
    if framework != "paddle":
        return Install(("torch",)) if framework == "torch" else None
    driver = str(device.capabilities.get("driver", "")).partition(".")[0]
    if generations.at_least(device.arch, 100):
        toolkit = "cu129"
    else:
        toolkit = "cu118" if driver.isdecimal() and int(driver) < 525 else "cu126"  # CUDA 12 needs driver 525
    # The floor keeps pip from settling for a 2.x wheel from another index.
    return Install(("paddlepaddle-gpu>=3",), f"https://www.paddlepaddle.org.cn/packages/stable/{toolkit}/")


@hookimpl
def opgate_tolerance(cell: Cell, device: Device, framework: str) -> Tolerance | None:
    return tf32.tolerance(cell, device, framework)


@hookimpl
def opgate_source() -> Source:
    # The official wheel's options, with CUDA 12.6 and cuDNN 9.
    built_with = (f"PADDLE_WITH_{each}" for each in ("CUDA", "NCCL", "CUTLASS", "FLASHATTN", "CUDNN_FRONTEND"))
    versions = ("CUDA_VERSION=12060", "CUDNN_VERSION=90500", "CUDNN_VERSION_MIN(a,b,c)=1", "NCCL_VERSION_CODE=22500")
    defines = (*built_with, *versions, "CUDA_ARCH_FP16_SUPPORTED(a)=1", "__NVCC__", "__CUDACC__", "PADDLE_CUDA_BF16")
    return Source(("GPU", "GPUDNN", "KPS"), defines, (".cc", ".cu", ".kps"))
