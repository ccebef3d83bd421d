"""The hooks of the Kunlunxin XPU backend."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from opgate.plugin import (
    BackendSpec,
    Cell,
    Detection,
    Device,
    Health,
    Host,
    Install,
    PciFunction,
    RunnerRef,
    Source,
    Tolerance,
    hookimpl,
    hookspec,
)
from opgate_xpu import cards, generations, products, visibility
from opgate_xpu.errors import DEVICE_ERRORS
from opgate_xpu.generations import Generation

RUNNERS = {"paddle": "opgate_xpu.runner_paddle:XpuPaddleRunner", "torch": "opgate_xpu.runner_torch:XpuTorchRunner"}
QUAD = 4
"""Four P800s work together only if they are the host's first four or its last four."""
PADDLE_INDEXES = {
    "kl2": "https://www.paddlepaddle.org.cn/packages/nightly/xpu/",
    "kl3": "https://www.paddlepaddle.org.cn/packages/stable/xpu-p800/",
}
_OP_LISTS = {
    "kl1": "paddle/phi/backends/xpu/xpu1_op_list.cc",
    "kl2": "paddle/phi/backends/xpu/xpu2_op_list.cc",
    "kl3": "paddle/phi/backends/xpu/xpu3_op_list.cc",
}


class XpuSpec(BackendSpec):
    """The hooks of every backend, and the XPU backend's own."""

    @hookspec(firstresult=True)
    def opgate_xpu_generation(self, model: str, pci: PciFunction | None) -> Generation | None:
        """Return a card's generation, during detection. `model` is xpu-smi's; `pci` is None if sysfs hides the card."""


SPEC = XpuSpec


@hookimpl
def opgate_xpu_generation(model: str, pci: PciFunction | None) -> Generation | None:
    return generations.identify(model, pci)


@hookimpl
def opgate_detect(host: Host, hooks: Any) -> Detection:
    functions = cards.functions(host)
    if not functions and not cards.nodes(host):
        return Detection.absent(cards.LOOKED_FOR)
    rows = cards.granted(host)
    try:
        indices = visibility.visible(host.env, len(rows))
    except visibility.MaskError as error:
        return Detection.unusable(str(error))

    devices = []
    notes = []
    for index in indices:
        row = rows[index]
        if row is None:
            notes.append(f"card {index} has a device node, but xpu-smi does not list it")
            continue
        generation = hooks.opgate_xpu_generation(model=row.model, pci=functions.get(row.address))
        if not generation:
            # Left out, and not given a few safe dtypes: the others would pass as unsupported.
            notes.append(f"the model {row.model!r} is unknown; describe it with the hook opgate_xpu_generation")
            continue
        capabilities = {"max_ptr_size": generation.max_ptr_size, "paddle_version": generation.paddle_version}
        if generation.arch == "kl3":
            capabilities["quad"] = row.number // QUAD
        capabilities.update(products.capabilities(host.env))
        device = Device(index, row.model, generation.arch, row.memory_mib, generation.dtypes, capabilities, row.id)
        devices.append(device)
    distinct_notes = dict.fromkeys(notes)
    return Detection.usable(devices, "; ".join(distinct_notes))


@hookimpl
def opgate_runner(framework: str, device: Device) -> RunnerRef | None:
    if framework not in RUNNERS:
        return None
    options: dict[str, Any] = {"device": "cuda"}  # Kunlunxin's torch poses as CUDA; torch.xpu is Intel's
    if framework == "paddle":
        options = {"device": "xpu:0", "keys": ["XPU"], "version": device.capabilities["paddle_version"]}
    return RunnerRef(RUNNERS[framework], options, fork=False, device_errors=DEVICE_ERRORS)


@hookimpl
def opgate_pin(devices: Sequence[Device]) -> dict[str, str | None]:
    return visibility.pin([device.index for device in devices])


@hookimpl
def opgate_groups(devices: Sequence[Device], count: int) -> list[list[Device]] | None:
    quads = defaultdict(list)
    for device in devices:
        quads[device.capabilities.get("quad")].append(device)
    # Nothing is published of two or three cards, so those stay within a quad wherever one has enough.
    if count == QUAD or any(len(quad) >= count for quad in quads.values()):
        return list(quads.values())
    return None


@hookimpl
def opgate_install(framework: str, device: Device) -> Install | None:
    # Kunlunxin's torch comes as an installer, not from an index.
    if framework != "paddle" or device.arch not in PADDLE_INDEXES:
        return None
    return Install(("paddlepaddle-xpu",), PADDLE_INDEXES[device.arch])


@hookimpl
def opgate_tolerance(cell: Cell, device: Device, framework: str) -> Tolerance | None:
    return products.tolerance(cell, device, framework)


@hookimpl
def opgate_health(host: Host, device: Device) -> Health:
    if any(row and row.id == device.id for row in cards.granted(host)):
        return Health(fit=True)
    return Health(fit=False, reason=f"xpu-smi no longer lists card {device.id}, or its node no longer opens")


@hookimpl
def opgate_source(arch: str | None) -> Source | None:
    arch = arch or "kl3"
    if arch not in _OP_LISTS:
        return None
    defines = ["PADDLE_WITH_XPU", "PADDLE_WITH_XPU_BKCL"]
    if arch == "kl3":
        defines.append("PADDLE_WITH_XPU_XRE5")
    other_lists = tuple(path for other_arch, path in _OP_LISTS.items() if other_arch != arch)
    return Source(("XPU",), tuple(defines), suffixes=(".cc", ".xpu"), op_list=_OP_LISTS[arch], unrelated=other_lists)
