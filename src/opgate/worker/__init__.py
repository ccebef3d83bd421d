"""All that a runner imports. This package runs inside the framework's interpreter, never in the controller."""

from opgate.engine.errors import NoSuchOpError
from opgate.engine.witness import Fusion, Route, Sighting, Witness
from opgate.model import Build, Cell, DType
from opgate.model.proof import Corruption, Output
from opgate.worker.native import compile_for_paddle, compile_for_torch, load_library
from opgate.worker.runner import NoWitnessError, Runner, UnfitBuildError

__all__ = [
    "Build",
    "Cell",
    "Corruption",
    "DType",
    "Fusion",
    "NoSuchOpError",
    "NoWitnessError",
    "Output",
    "Route",
    "Runner",
    "Sighting",
    "UnfitBuildError",
    "Witness",
    "compile_for_paddle",
    "compile_for_torch",
    "load_library",
]
