"""What a framework must offer for its recorded calls to be replayed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from opgate.catalog import Op
from opgate.model import DType
from opgate.model.trace import Call
from opgate.worker.runner import Runner

RANDOM = "it is random"
UNINITIALISED = "it is uninitialised"
NOT_UNIQUE = "it is not unique"

Place = tuple[int, int]
"""The position of one of a kernel's outputs, and that of a tensor within the output."""


class Replayer(ABC):
    """Knows how to make one framework's recorded calls again, and which of their outputs can be compared."""

    has_strides = False
    """Whether a call's tensors are given their recorded strides."""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner

    @abstractmethod
    def on_host(self) -> Replayer:
        """Return the replayer of the plain CPU. Call this before any op has run."""

    @abstractmethod
    def why_not(self, call: Call) -> str:
        """Return why a call cannot be made again, or nothing if it can."""

    @abstractmethod
    def op(self, call: Call, binding: Callable[..., Any]) -> Op:
        """Return an entry through which the runner reaches a binding. `call` may be that of a gradient."""

    @abstractmethod
    def apply(self, module: Any, call: Call, arguments: list[Any], dtype: DType) -> Any:
        """Make a call in a dtype, and return its one output or a tuple. `module` may be a `script.Code`."""

    @abstractmethod
    def device(self, module: Any) -> Any:
        """Return the runner's device as an op takes it."""

    @abstractmethod
    def outputs(self, call: Call, gradient: bool) -> Sequence[Place]:
        """Return the outputs to check, or those into which a gradient flows."""

    @abstractmethod
    def incomparable(self, call: Call, position: int) -> str:
        """Return why the values of an output cannot be compared, or nothing if they can."""

    @abstractmethod
    def fp32_tensors(self, call: Call) -> Collection[int]:
        """Return the positions of the tensors that are fp32 when the call is in a 16-bit float."""

    def gradients(self, module: Any, outputs: list[Any], inputs: list[Any]) -> list[Any]:
        """Return gradients that can be differentiated again. Only a call that has a `forward` call needs this."""
        raise NotImplementedError

    def attributes(self, call: Call) -> Mapping[str, Any]:
        """Return those of a call's arguments that have names, for a runner that chooses its modes by them."""
        return {}


def tensor_places(call: Call) -> list[Place]:
    """Return the places of all the tensors that a call gave."""
    places = []
    for position, output in enumerate(call.outputs):
        places += [(position, index) for index, tensor in enumerate(output) if tensor]
    return places
