"""All that a backend plugin imports on the controller's side."""

from opgate.model import Cell, Detection, Device, DType, Health, Status, Tolerance
from opgate.plugin.host import Host, PciFunction, ToolError
from opgate.plugin.spec import BackendSpec, Install, RunnerRef, Source, hookimpl, hookspec, host_install

__all__ = [
    "BackendSpec",
    "Cell",
    "DType",
    "Detection",
    "Device",
    "Health",
    "Host",
    "Install",
    "PciFunction",
    "RunnerRef",
    "Source",
    "Status",
    "Tolerance",
    "ToolError",
    "hookimpl",
    "hookspec",
    "host_install",
]
