import re

from opgate.plugin import Detection, Device, DType, Health, RunnerRef, ToolError, hookimpl


def cards(host):
    output = host.run(["acme-smi"], folders=["/opt/acme/bin"])
    rows = re.findall(r"^(\d+) (\S+) (\S+) (\d+)$", output, re.MULTILINE)
    if not rows:
        raise ToolError.rubbish("acme-smi", output)
    return [Device(int(n), model, arch, int(mib), (DType.FP32, DType.BF16)) for n, model, arch, mib in rows]


@hookimpl
def opgate_detect(host):
    if not any(function.vendor == 0xAC3E for function in host.pci()):
        return Detection.absent("looked for a PCI function of vendor ac3e")
    mask = host.env.get("ACME_VISIBLE_DEVICES")
    visible = [card for card in cards(host) if mask is None or str(card.index) in mask.split(",")]
    usable = [card for card in visible if host.can_open(f"/dev/acme{card.index}")]
    return Detection.usable(usable) if usable else Detection.unusable("no visible /dev/acmeN opens read-write")


@hookimpl
def opgate_runner(framework):
    return RunnerRef("opgate.worker.paddle:PaddleRunner", {"device": "acme"}) if framework == "paddle" else None


@hookimpl
def opgate_pin(devices):
    return {"ACME_VISIBLE_DEVICES": ",".join(str(device.index) for device in devices)}


@hookimpl
def opgate_health(host, device):
    return Health(device in cards(host), "acme-smi does not list it")
