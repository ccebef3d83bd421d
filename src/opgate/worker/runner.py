"""What a framework must offer for its kernels to be proven."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opgate.engine.witness import Fusion, Witness
from opgate.model import Build, DType, UsageError
from opgate.worker.process.device_files import holds_device_file

if TYPE_CHECKING:  # these need NumPy, and a missing framework must be reported before a missing NumPy
    from opgate.catalog import Case, Op
    from opgate.engine.call import Call
    from opgate.engine.mode import Mode
    from opgate.worker.replayer import Replayer

SEED = 2024
"""For the framework's generator, before a random op."""

MakeCall = Callable[[DType, Callable[[], object]], "Exception | None"]
"""Makes a call that tries a dtype, and returns what it raised. A crash or a device error is survived."""


class UnfitBuildError(Exception):
    """Raised by a runner's constructor or by `attach`: this build cannot serve the backend.

    That makes the backend unusable, or absent if the build `may_lack` it, as an Arm build may lack a CPU library.
    """

    def __init__(self, reason: str, *, may_lack: bool = False) -> None:
        super().__init__(reason)
        self.may_lack = may_lack


class NoWitnessError(Exception):
    """There can be no witness here. The message says what to install."""


def no_such_device(runner: Runner, error: Exception) -> UsageError:
    """Return the error for a device without a plugin, which the framework has refused."""
    name = f"{runner.options['device']}:{runner.options['card']}"
    cause = str(error).strip().partition("\n")[0][:200]
    fix = "name another with --device, or have the file import the package that adds it"
    return UsageError(f"{runner.build().framework} cannot use the device {name} ({cause}); {fix}")


@dataclass
class Definitions:
    """The custom ops that some imports have defined, also those for other devices."""

    ops: set[str] = field(default_factory=set)
    lines: set[tuple[str, int]] = field(default_factory=set)
    """The file and line of every frame that led to a definition."""


class Runner(ABC):
    """Makes calls on one framework and backend. The constructor must not run an op: a fork may follow."""

    unfit_advice = ""
    """What to do about a build that cannot run on the card. With it, the backend's sessions begin by trying `add`."""
    mode_names: Sequence[str] = ()
    """All that a backend's `modes` may list, besides those of the cases at hand."""
    extra_modes: Sequence[str] = ()
    """Those of `mode_names` that run only if a backend's `modes` lists them, and only on an entry's first sample."""
    declared: Sequence[str] = ()
    """The ops of the backend's claims file, if it has one. opgate sets this after the constructor."""
    is_check = False
    """It serves `opgate check`, which has no cells but those of the user's entries. opgate sets this too."""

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

    def has_started_device(self) -> bool:
        """Return whether this process has started the device's driver, which a forked process then cannot use."""
        return holds_device_file()

    def wait(self) -> None:  # noqa: B027
        """Wait until the cards have done all their work, and raise any fault that they report only now."""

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

    def probe(self, op: str, entries: Sequence[Op], make_call: MakeCall) -> Sequence[DType]:
        """Return the dtypes that a `registered` op does not refuse. The `entries` may have valid arguments for it."""
        return tuple(DType)

    def touch_device(self) -> None:  # noqa: B027
        """Move a number to the device and back. After a fatal device error, that raises."""

    def implementations(self) -> Mapping[str, Sequence[str]]:
        """Return the names of the kernels or overloads that share a cell, by `OP/DTYPE`, or by `OP` for all dtypes."""
        return {}

    def lacking(self) -> Sequence[str]:
        """Return the `declared` ops that the build does not have."""
        claims = self.claims()
        if claims is None:
            return []
        return sorted(set(self.declared).difference((op for op, _ in claims), self.custom_ops()))

    def custom_ops(self) -> Sequence[str]:
        """Return the loaded ops that `claims` cannot list, because they name no dtypes."""
        return ()

    def noting_definitions(self, noted: Definitions) -> AbstractContextManager[None]:
        """Return a context that notes the ops which Python code defines in it, if `custom_ops` cannot list those."""
        return nullcontext()

    def knows(self, op: str) -> bool:
        """Return whether a cell of this name may be that of one of the build's kernels."""
        return any(op == claimed for claimed, _ in self.claims() or ())

    def is_unknown(self, kernel: str) -> bool:
        """Return whether the build surely has no such op, for any backend."""
        return False

    def is_custom(self, kernel: str) -> bool:
        """Return whether a kernel is a custom op's, and can run on this backend. An entry claims its cells."""
        return False

    @abstractmethod
    def witness(self, cache: Path) -> Witness:
        """Start watching kernels, and return the witness. Compiled code is kept in `cache`."""

    @abstractmethod
    def kernel(self, op: Op, gradient: bool) -> str | None:
        """Return the framework's name for the kernel of `op` or of its gradient, or None if `op` has no binding."""

    def bindings(self, op: Op, attrs: Mapping[str, Any]) -> Mapping[str, Callable[..., Any]]:
        """Return the functions that apply an entry's op with some attributes, as `Call.bindings` holds them."""
        return {}

    def call(self, drawn: Case, gradient: bool) -> Call:
        """Return the call that a catalog sample makes, forward or backward."""
        from opgate.worker.bindings import bindings_for  # it needs NumPy

        op, kernel = (self.kernel(drawn.op, backward) or drawn.op.name for backward in (False, gradient))
        return drawn.call(op, kernel, bindings_for(drawn, self.bindings), gradient)

    @abstractmethod
    def modes(self, call: Call, every: bool) -> Sequence[str]:
        """Return the modes that must reach this backend's kernel: all with `every`, or else the main modes."""

    def arguments(self, call: Call) -> Iterable[tuple[str, object]]:
        """Return the name of each argument that the framework lists for a call's op, with the value that it gets."""
        return ()

    def forms(self, call: Call) -> Sequence[str]:
        """Return more modes, each for another form of the op, which a device need not have."""
        return ()

    def without_skipped(self, modes: Sequence[str], call: Call, framework: str) -> list[str]:
        """Return the modes, less those in which the framework does not use the call's kernel."""
        skipped = call.traits.skip_modes
        return [mode for mode in modes if {mode, f"{self.backend}:{mode}", f"{framework}:{mode}"}.isdisjoint(skipped)]

    @abstractmethod
    def mode(self, name: str, passes: Sequence[str] = ()) -> Mode:
        """Return the mode of a name. `passes` are those of a `Fusion`."""

    def configure(self, module: Any) -> None:  # noqa: B027
        """Set the framework's switches for opgate's own calls. Existing tests keep the build's defaults.

        This is the one place for that: it is called before each run and each timing, and written out in each script.
        So use only `module`, which is the framework's module or stands in for it.
        """

    def copy_kernel(self) -> str:
        """Return the op to blame if tensors do not get to the device and back. Nothing, if the runner cannot tell."""
        return ""

    def script_head(self) -> str:
        """Return what a stand-alone script must do before it imports the framework."""
        return ""

    def script_imports(self) -> str:
        """Return the lines with which a script loads the framework and the device."""
        return self.script_head()

    def fusion(self, op: Op, dtype: DType) -> Fusion | None:
        """Return the kernels that this backend must make of a pattern, or None to leave the pattern out."""
        return None

    def replayer(self) -> Replayer:
        """Return what makes recorded calls again. The runners of Paddle and torch have one."""
        raise UsageError(f"the runner of {self.backend} cannot replay; leave it out of the suite's `backends`")

    def on_host(self) -> Runner:
        """Return the runner of the plain CPU, which gives a replay's reference. Call this before any op has run."""
        return self

    def _set_up(self, call: Call, module: Any) -> None:
        self.configure(module)
        if call.traits.random:
            self._seed(module)

    def _seed(self, module: Any) -> None:  # noqa: B027
        """Seed the framework's generator with `SEED`."""
