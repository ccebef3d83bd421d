"""Frozen plain data, shared by the controller and the workers."""

from opgate.model.cell import Cell, DType, Tolerance
from opgate.model.device import Detection, Device, Health, Status
from opgate.model.drift import Drift
from opgate.model.errors import UsageError, unknown
from opgate.model.job import Build, Job
from opgate.model.patterns import Filter, matches
from opgate.model.result import Outcome, Result

__all__ = [
    "Build",
    "Cell",
    "DType",
    "Detection",
    "Device",
    "Drift",
    "Filter",
    "Health",
    "Job",
    "Outcome",
    "Result",
    "Status",
    "Tolerance",
    "UsageError",
    "matches",
    "unknown",
]
