"""What a framework must offer for its kernels to be proven."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opgate.engine.witness import Witness
from opgate.model import Build, DType, UsageError

if TYPE_CHECKING:
    from opgate.catalog import Case, Op, Tensor
    from opgate.catalog.entry import Binding
    from opgate.worker.replayer import Replayer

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


class NoSuchFormError(Exception):
    """Raised by `run`: the device has no kernel for this form of the op. That is reported, and costs no proof."""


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
    """Return a function of the framework's module and the inputs. `name_dtype` translates attributes' dtypes."""
    assert binding is not None

    def call(module: Any, /, *inputs: Any) -> Any:
        keywords = dict(attrs)
        for name, value in attrs.items():
            if isinstance(value, DType):
                keywords[name] = name_dtype(module, value)
        if isinstance(binding, str):
            function = attrgetter(binding)(module)
            return function(*inputs, **keywords)
        return binding(module, *inputs, **keywords)

    return call


class Runner(ABC):
    """Runs catalog ops on one framework and backend. The constructor must not run an op: a fork may follow."""

    unfit_advice = ""
    """What to do about a build that cannot run on the card. With it, the backend's sessions begin by trying `add`."""
    declared: Sequence[str] = ()
    """The ops of the backend's claims file, if it has one. opgate sets this after the constructor."""

    def __init__(self, backend: str, options: Mapping[str, Any]) -> None:
        self.backend = backend
        self.options = options

    def device_count(self) -> int | None:
        """Return how many cards the framework sees, or None for the host's CPU."""
        return None

    def attach(self, cards: int) -> None:
        """Check that the framework sees the `cards` cards to which this process was pinned.

        This is the first call in each job's process, and may start the device's runtime.
        """
        count = self.device_count()
        if count is not None and count != cards:
            raise UnfitBuildError(f"{self.build()} sees {count} {self.backend} device(s) where it was given {cards}")

    def add(self, left: float, right: float) -> float:
        """Return the sum of two numbers, as the device's fp32 kernel computes it. Only `unfit_advice` needs this."""
        raise NotImplementedError

    @abstractmethod
    def build(self) -> Build:
        """Return the framework's name and version, with an id that tells this build from any other."""

    @abstractmethod
    def claims(self) -> Iterable[tuple[str, DType]] | None:
        """Return the kernels that the build lists for this backend, or None if the framework cannot tell."""

    def registered(self) -> Sequence[str]:
        """Return the ops that have a kernel, if `claims` cannot tell their dtypes. `probe` is then asked for those."""
        return ()

    def probe(self, op: str) -> Sequence[DType]:
        """Try a `registered` op on the device, and return the dtypes that it does not refuse. A crash is survived."""
        return tuple(DType)

    def implementations(self) -> Mapping[str, Sequence[str]]:
        """Return the names of the kernels or overloads that share a cell, by `OP/DTYPE`, or by `OP` for all dtypes."""
        return {}

    def lacking(self) -> Sequence[str]:
        """Return the `declared` ops that the build does not have."""
        claims = self.claims()
        if claims is None:
            return []
        return sorted(set(self.declared).difference(op for op, _ in claims))

    @abstractmethod
    def witness(self, cache: Path) -> Witness:
        """Start watching kernels, and return the witness. Compiled code is kept in `cache`."""

    @abstractmethod
    def kernel(self, op: Op, gradient: bool) -> str | None:
        """Return the framework's name for the kernel of `op` or of its gradient, or None if `op` has no binding."""

    @abstractmethod
    def modes(self, case: Case, gradient: bool, every: bool) -> Sequence[str]:
        """Return the modes that must reach this backend's kernel: all with `every`, or else the main modes."""

    @abstractmethod
    def run(self, case: Case, mode: str, gradient: bool) -> list[Tensor]:
        """Return the op's outputs, or the gradients of `case.differentiated` when `case.cotangents` flow in."""

    def forms(self, case: Case) -> Sequence[str]:
        """Return more modes for a forward case, each for another form of the op, which a device need not have."""
        return ()

    def gradient_forms(self, case: Case) -> Sequence[str]:
        """Do as `forms` does, for the gradient of an op's first case."""
        return ()

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        """Return the kernels that this backend must make of a pattern, or None to leave the pattern out."""
        return None

    def timed(self, case: Case, mode: str, gradient: bool) -> Callable[[int], None]:
        """Return a function that runs a case so many times, with its inputs on the device, and waits for the device."""
        raise UsageError(f"the runner of {self.backend} cannot time kernels; leave it out of the suite's `backends`")

    def replayer(self) -> Replayer:
        """Return what makes recorded calls again. The runners of Paddle and torch have one."""
        raise UsageError(f"the runner of {self.backend} cannot replay; leave it out of the suite's `backends`")

    def script(self, case: Case, mode: str, gradient: bool) -> str | None:
        """Return Python source that does what `run` does without opgate, and leaves NumPy arrays in `got`."""
        return None
