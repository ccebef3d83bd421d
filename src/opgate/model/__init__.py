"""Frozen plain data, shared by the controller and the workers."""

from opgate.model.cell import Cell, DType, Tolerance
from opgate.model.device import Detection, Device, Health, Status
from opgate.model.drift import Drift
from opgate.model.errors import UsageError, unknown
from opgate.model.evidence import Evidence
from opgate.model.failure import Failure, FailureKind
from opgate.model.finding_kind import FindingKind
from opgate.model.job import Build, Job
from opgate.model.patterns import Filter, matches
from opgate.model.result import Attempt, Outcome, Result

__all__ = [
    "Attempt",
    "Build",
    "Cell",
    "DType",
    "Detection",
    "Device",
    "Drift",
    "Evidence",
    "Failure",
    "FailureKind",
    "Filter",
    "FindingKind",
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
