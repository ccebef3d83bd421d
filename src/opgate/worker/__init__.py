"""All that a runner imports. This package runs inside the framework's interpreter, never in the controller."""

from opgate.model import Build, Cell, DType
from opgate.worker.native import compile_for_paddle
from opgate.worker.runner import Fusion, NoSuchOpError, NoWitnessError, Runner, UnfitBuildError, Witness

__all__ = [
    "Build",
    "Cell",
    "DType",
    "Fusion",
    "NoSuchOpError",
    "NoWitnessError",
    "Runner",
    "UnfitBuildError",
    "Witness",
    "compile_for_paddle",
]
