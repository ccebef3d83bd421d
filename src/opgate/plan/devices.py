"""A backend's devices, as the pipeline sees them."""

from collections.abc import Mapping
from dataclasses import replace

from opgate.model import Detection, Status
from opgate.pipeline.schema import BackendConfig
from opgate.plugin import Host, loader


def host_of(config: BackendConfig, env: Mapping[str, str] | None = None) -> Host:
    """Return this host with the backend's environment variables, and then `env`, laid over its own."""
    host = Host()
    return replace(host, env={**host.env, **config.env, **(env or {})})


def detect(name: str, config: BackendConfig) -> Detection:
    """Detect a backend's devices on this host. Only the devices of the pipeline's `arch` are usable."""
    detection = loader.detect(name, host_of(config))
    if detection.status is not Status.USABLE:
        return detection
    arches = sorted({device.arch for device in detection.devices})
    if config.arch is None:
        if len(arches) > 1:
            return Detection.unusable(f"this host mixes {' and '.join(arches)}; choose one with `arch`")
        return detection
    devices = [device for device in detection.devices if device.arch.lower() == config.arch]
    if not devices:
        return Detection.unusable(f"the pipeline asks for {config.arch}; this host has {', '.join(arches)}")
    return Detection.usable(devices, detection.reason)


def looked_for(found: Detection) -> str | None:
    """Return why a backend counts as absent, or None if the backend is not absent."""
    if found.status is not Status.ABSENT:
        return None
    return found.reason or "no device"
