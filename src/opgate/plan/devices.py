"""A backend's devices, as the pipeline sees them."""

from collections.abc import Mapping
from dataclasses import replace

from opgate.model import Detection, Status
from opgate.pipeline.schema import BackendConfig
from opgate.plugin import Host, loader


def host_of(config: BackendConfig, env: Mapping[str, str] | None = None) -> Host:
    host = Host()
    return replace(host, env={**host.env, **config.env, **(env or {})})


def detect(name: str, config: BackendConfig) -> Detection:
    """Only the devices of the pipeline's `arch` are usable."""
    found = loader.detect(name, host_of(config))
    if found.status is not Status.USABLE:
        return found
    arches = sorted({device.arch for device in found.devices})
    if config.arch is None:
        if len(arches) > 1:
            return Detection.unusable(f"this host mixes {' and '.join(arches)}; choose one with `arch`")
        return found
    devices = [device for device in found.devices if device.arch.lower() == config.arch]
    if not devices:
        return Detection.unusable(f"the pipeline asks for {config.arch}; this host has {', '.join(arches)}")
    return Detection.usable(devices, found.reason)


def looked_for(found: Detection) -> str | None:
    """None unless the backend is absent."""
    return found.reason or "no device" if found.status is Status.ABSENT else None
