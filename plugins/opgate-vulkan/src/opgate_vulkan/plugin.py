"""The hooks of the Vulkan backend."""

import re
import sys

from opgate.plugin import Detection, Device, DType, Host, Install, RunnerRef, ToolError, hookimpl

DRIVER_VARIABLES = ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES")
DRIVER_FOLDERS = ("/etc/vulkan/icd.d", "/usr/local/share/vulkan/icd.d", "/usr/share/vulkan/icd.d")


@hookimpl
def opgate_detect(host: Host) -> Detection:
    if not any(map(host.env.get, DRIVER_VARIABLES)) and not any(map(host.names, DRIVER_FOLDERS)):
        return Detection.absent("looked for a Vulkan driver in VK_DRIVER_FILES and /usr/share/vulkan/icd.d")
    output = host.run([sys.executable], "-m", "opgate_vulkan.devices")
    first = re.search(r"^device (\w+) (.+)$", output, re.MULTILINE)
    if not first:
        raise ToolError.rubbish("Vulkan", output)
    # torchvulkan computes on the first device, and has no variable that confines a process to another.
    kind, model = first.groups()
    return Detection.usable([Device(0, model, kind, None, tuple(DType), shared=kind == "software")])


@hookimpl
def opgate_runner(framework: str) -> RunnerRef | None:
    if framework != "torch":
        return None
    return RunnerRef("opgate.worker.torch:TorchRunner", {"device": "vulkan", "imports": ["torchvulkan"]})


@hookimpl
def opgate_install() -> Install:
    return Install(("torch==2.13.0", "torchvulkan==0.2.1"))
