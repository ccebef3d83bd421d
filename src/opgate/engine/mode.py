"""The ways in which a framework makes a call, and what can be observed of one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from opgate.engine.call import Call
from opgate.engine.tensors import Array, Tensor
from opgate.engine.witness import Sighting, Witness
from opgate.model import UsageError

IN_PLACE = "in_place"
OUT = "out"
"""With `IN_PLACE`, the modes that call another form of an op."""


class Observable(Enum):
    """What a check may need beyond the outputs. A script leaves the outputs in `got`, as NumPy arrays."""

    INPUTS = auto()
    """`Call.given` after the call. A script leaves them in `after`, and their earlier values in `before`."""
    KERNELS = auto()
    """Which kernels ran. A script leaves their names in `ran`."""
    RERUNS = auto()
    """More calls on dense tensors, through `Prepared.steps`. A mode that builds a program keeps it for them all."""
    DEVICE = auto()
    """The device's memory, views included, through `Prepared.steps`."""


@dataclass(frozen=True)
class Observation:
    """What one run of a call showed."""

    outputs: Sequence[Tensor]
    """The op's outputs, or the gradients that were wanted."""
    inputs: Sequence[Array] = ()
    """Each of `Call.given` after the call, as `Operand.storage` spells it."""
    in_place: Collection[int] = ()
    """The inputs to which the framework knows that an in-place op was applied."""
    sightings: Collection[Sighting] = ()
    """What the witness saw. The engine fills this in."""

    @classmethod
    def of(cls, outputs: Sequence[Tensor], after: Sequence[tuple[Array, bool]]) -> Observation:
        """Return an observation. `after` has each input after the call, with whether it is in `in_place`."""
        in_place = [position for position, (_, is_in_place) in enumerate(after) if is_in_place]
        return cls(outputs, [array for array, _ in after], in_place)


@dataclass(frozen=True)
class FrameworkWork:
    """What the framework's own ops did in one call of a plain function."""

    called: Collection[str] = ()
    did_all: bool = False
    """The results follow from the inputs through those ops alone."""
    is_on_host: bool = False
    """The inputs were on a device, and the host made a result."""


class Steps(Protocol):
    """The single steps of which a check can make runs of its own. Tensors are the framework's."""

    def upload(self, array: Array) -> Any:
        """Return a new tensor on the device. It may share the array's memory."""

    def unwritten(self, count: int) -> Array:
        """Return what a new fp32 vector on the device holds before anything is written to it."""

    def empty(self, count: int, like: Any) -> Any:
        """Return a new vector on the device in a tensor's dtype, and write nothing to it."""

    def download(self, tensor: Any) -> Array:
        """Return a tensor's values. They may share its memory."""

    def view(self, buffer: Any, shape: list[int], strides: list[int], offset: int) -> Any:
        """Return a view of a vector. The strides and the offset count elements."""

    def placement(self, tensor: Any) -> object:
        """Return where a tensor's elements lie, for comparing."""

    def overwrite(self, tensor: Any, array: Array) -> None:
        """Put other values into a tensor's memory."""

    def apply(self, tensors: list[Any], place: Callable[[Any, list[Any]], Any] = ...) -> list[Any]:
        """Return the call's results for `Call.given`. `place` takes a form's target and arguments, and may move it."""

    def seed(self, number: int) -> object:
        """Seed the framework's generator."""


class Prepared(ABC):
    """A call in one mode. Running, timing and the script all configure the framework in the same way."""

    @abstractmethod
    def invoke(self) -> Observation:
        """Make the call on fresh copies of its operands."""

    def for_memory_checks(self) -> Prepared:
        """Return the call so that a gradient gets a new block, from the allocator that the calling thread uses."""
        return self

    def outputs_past_faulty_download(self) -> Sequence[Tensor] | None:
        """Make the call again. If a strided output's download raises or is not what its buffer holds, return that."""
        return None

    def invoke_with_host_doing(self, ops: Collection[str]) -> tuple[Sequence[Tensor], Collection[str]]:
        """Make the call again, with the CPU in place of some ops. Return the outputs, and the ops that it replaced."""
        return (), ()

    def framework_work(self, witness: Witness | None) -> FrameworkWork:
        """Make the call of a plain function again, and follow the framework's ops in it."""
        return FrameworkWork()

    def steps(self) -> Steps:
        """Return the call's steps. Only a mode that observes `RERUNS` or `DEVICE` has them."""
        raise NotImplementedError

    def steps_script(self) -> str:
        """Return Python source that leaves those steps in `steps`."""
        raise NotImplementedError

    def timer(self) -> Callable[[int], None]:
        """Return a function that makes the call so many times, with its inputs on the device, and waits for that."""
        raise UsageError("this backend's runner cannot time kernels; leave it out of the suite's `backends`")

    def script(self, observed: Collection[Observable]) -> str:
        """Return Python source that does what `invoke` does, without opgate."""
        raise UsageError("this runner cannot write a case out")


@dataclass(frozen=True)
class Mode:
    """One way to make calls, such as eager or static. Each may reach another kernel."""

    name: str
    prepare: Callable[[Call], Prepared]
    observes: Collection[Observable] = (Observable.KERNELS,)
    is_compiled: bool = False
    """A compiler makes the kernel, and no witness sees it. Its cases can fail a cell, and earn it nothing."""
