"""What a framework must offer for its kernels to be proven."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opgate.model import Build, Cell, DType

if TYPE_CHECKING:
    from opgate.catalog import Case, Op, Tensor
    from opgate.catalog.entry import Binding

SEED = 2024
"""For the framework's generator, before a random op."""


class UnfitBuildError(Exception):
    """Raised by a runner's constructor or by `attach`: this build cannot serve the backend.

    That makes the backend unusable, or absent if the build `may_lack` it, as an Arm build may lack a CPU library.
    """

    def __init__(self, reason: str, *, may_lack: bool = False) -> None:
        super().__init__(reason)
        self.may_lack = may_lack


class NoSuchOpError(Exception):
    """Raised by `run`: the build has the kernel and not the op that reaches it. The case is skipped."""


class NoWitnessError(Exception):
    """There can be no witness here. The message says what to install."""


@dataclass(frozen=True)
class Fusion:
    """Which kernels must and must not run when a pattern of ops goes through `mode`. The case aims at the first."""

    mode: str
    must: Sequence[str]
    never: Sequence[str] = ()
    passes: Sequence[str] = ()
    """Graph passes to apply first."""


def bind(
    binding: Binding | None, attrs: Mapping[str, Any], name_dtype: Callable[[Any, DType], Any]
) -> Callable[..., Any]:
    """A function of the framework's module and the inputs. `name_dtype` gives the framework's word for a dtype."""
    assert binding is not None

    def call(module: Any, /, *inputs: Any) -> Any:
        named = {key: name_dtype(module, each) if isinstance(each, DType) else each for key, each in attrs.items()}
        if isinstance(binding, str):
            return attrgetter(binding)(module)(*inputs, **named)
        return binding(module, *inputs, **named)

    return call


class Witness(ABC):
    @abstractmethod
    def take(self) -> set[Cell]:
        """The kernels entered since the last call."""

    def corrupt(self, cell: Cell | None) -> None:  # noqa: B027
        """From now on, give zeros for this kernel's outputs, or ones where they are all zeros. None stops that.

        With a witness that cannot, existing tests reach cells and never prove them.
        """

    def changed(self) -> bool:
        """Whether an output has been corrupted since the last call."""
        return False


class Runner(ABC):
    """Runs catalog ops on one framework and backend. The constructor must not run an op: a fork may follow."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        self.backend = backend
        self.options = options

    def device_count(self) -> int | None:
        """How many cards the framework sees. None for the host's CPU."""
        return None

    def attach(self, cards: int) -> None:
        """Called first in each job's process, which was pinned to `cards` cards. It may start the device's runtime."""
        if (count := self.device_count()) not in (None, cards):
            raise UnfitBuildError(f"{self.build()} sees {count} {self.backend} device(s) where it was given {cards}")

    @abstractmethod
    def build(self) -> Build: ...

    @abstractmethod
    def claims(self) -> Iterable[tuple[str, DType]] | None:
        """The kernels that the build says it has for this backend. None if the framework cannot tell."""

    @abstractmethod
    def witness(self, cache: Path) -> Witness:
        """Start watching kernels. What is compiled for that is kept in `cache`."""

    @abstractmethod
    def kernel(self, op: Op, gradient: bool) -> str | None:
        """The framework's name for the kernel of `op` or of its gradient. None if it has no binding for it."""

    @abstractmethod
    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        """The modes that must reach this backend's kernel: `every` one, or the main ones."""

    @abstractmethod
    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        """The op's outputs, or the gradients of `case.differentiated` when `case.cotangents` flow in."""

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        """What this backend must make of a pattern. None leaves the pattern out."""
        return None

    def script(self, case: Case, mode: str, gradient: bool) -> str | None:
        """Python that does what `run` does without opgate, and leaves NumPy arrays in `got`."""
        return None
