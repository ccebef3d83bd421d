"""All that a backend plugin imports on the controller's side."""

from opgate.model import Cell, Detection, Device, DType, Status, Tolerance
from opgate.plugin.host import Host
from opgate.plugin.spec import BackendSpec, Install, RunnerRef, hookimpl, hookspec, host_install

__all__ = [
    "BackendSpec",
    "Cell",
    "DType",
    "Detection",
    "Device",
    "Host",
    "Install",
    "RunnerRef",
    "Status",
    "Tolerance",
    "hookimpl",
    "hookspec",
    "host_install",
]
