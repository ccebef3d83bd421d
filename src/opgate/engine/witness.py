"""What a witness must offer, and the evidence that is made of what it sees."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from opgate.model import Cell, Evidence
from opgate.model.blame import Frame
from opgate.model.proof import CORRUPTIONS, Corruption, Output, Trial
from opgate.model.stray_writes import Place, StrayWrite


class Route(Enum):
    """Who did the work of a call."""

    NATIVE = auto()
    """The cell's own kernel. Only this route earns anything."""
    COMPOSITE = auto()
    """Other kernels of the same backend."""
    FALLBACK = auto()
    """The CPU, although the backend has registered a kernel."""
    UNREGISTERED = auto()
    """The CPU, because the backend has no kernel for this form of the op."""


class Sighting(NamedTuple):
    """A call that a witness saw."""

    cell: Cell
    route: Route = Route.NATIVE
    name: str = ""
    """The implementation or overload, as `Runner.implementations` names it."""
    outputs: tuple[Output, ...] | None = None
    """The outputs that the call gave, less empty ones and scratch. None for a kernel that has only one tensor."""
    kernel: str = ""
    """Which of the cell's kernels ran, if it has several. It is the `implementation` of each output."""
    siblings: tuple[str, ...] = ()
    """The cell's other kernels. The cell is not proven without them."""
    helper: Cell | None = None
    """If the CPU did a part of the work only because this call made another one that fell back, that other one."""


@dataclass(frozen=True)
class Fusion:
    """Which kernels must and must not run when a pattern of ops goes through `mode`. The case aims at the first."""

    mode: str
    must: Sequence[str]
    never: Sequence[str] = ()
    passes: Sequence[str] = ()
    """Graph passes to apply first."""


@dataclass(frozen=True)
class MemoryReport:
    """What a witness found while it watched memory."""

    writes: Mapping[StrayWrite, Sequence[str]]
    """Each with the lines in which the witness's library reports it, for a script."""
    checked: Collection[Cell]
    """The kernels of which it could check every input and every output."""
    overruns: Mapping[Place, str] = field(default_factory=dict)
    """After `check_every_block`, where code that is no kernel wrote round a block, with the library's line."""
    saw_every_block: bool = False


class Witness(ABC):
    """Records which kernels a framework really enters, and makes their outputs wrong on request."""

    corruptions: Collection[Corruption] = ()
    """Those that `corrupt_output` makes. A witness that lacks one is asked for none, and existing tests only reach."""

    @abstractmethod
    def take(self) -> set[Cell]:
        """Return the cells of the kernels that were entered since the last call."""

    def look(self) -> set[Sighting]:
        """Do as `take` does, and say more of each call. opgate calls this, so override it if you know more."""
        return {Sighting(cell) for cell in self.take()}

    def corrupt_output(self, cell: Cell, output: Output, corruption: Corruption) -> None:  # noqa: B027
        """From now on, make one output of this kernel wrong in one way, and nothing else."""

    def stop_corrupting(self) -> None:  # noqa: B027
        """From now on, leave all outputs as the kernels give them."""

    def changed(self) -> bool:
        """Return whether an output has really been changed since the last call."""
        return False

    def watch_memory(self) -> bool:
        """From now on, check each kernel's inputs and the memory round its outputs. Return False if that cannot be."""
        return False

    def leave_room(self) -> None:  # noqa: B027
        """From now on, leave room after each new block. A kernel that stores a whole tile then damages no other."""

    def check_every_block(self) -> None:  # noqa: B027
        """Until the watch stops, check the memory round each new block, whoever writes to it."""

    def stop_watching_memory(self) -> MemoryReport:
        """Return what was found since `watch_memory`."""
        return MemoryReport({}, ())

    def script_to_watch_memory(self) -> str:
        """Return Python source that does what `watch_memory` does, and leaves the library in `witness`."""
        raise NotImplementedError

    def last_kernel(self) -> str:
        """Return the framework's name for the kernel that was entered last, if that is known."""
        return ""

    def stopped_in(self, error: Exception | None, target: Cell) -> Sequence[Frame]:
        """Return and forget the calls that an exception has ended in a test of `target`, the outermost first."""
        return ()

    def name_crashes(self, log: int) -> None:  # noqa: B027
        """From now on, have a crash write the line `opgate: last kernel: NAME` to a file descriptor."""


def can_corrupt(witness: Witness | None) -> bool:
    """Return whether a witness says that it makes every corruption. One that does not might take one for another."""
    return witness is not None and set(CORRUPTIONS).issubset(witness.corruptions)


def cells_by(sightings: Collection[Sighting], *routes: Route) -> set[Cell]:
    """Return the cells of the calls that took one of these routes."""
    return {sighting.cell for sighting in sightings if sighting.route in routes}


def evidence_of(sightings: Collection[Sighting], backend: str) -> Evidence:
    """Return what the calls of one test show, before anything is corrupted."""
    own = [sighting for sighting in sightings if sighting.cell.backend == backend]
    on_cpu = cells_by([sighting for sighting in own if not sighting.helper], Route.FALLBACK, Route.UNREGISTERED)
    held_up = {(sighting.cell, sighting.helper) for sighting in own if sighting.helper}
    not_composite = cells_by(own, Route.NATIVE, Route.FALLBACK, Route.UNREGISTERED)
    trials: set[Trial] = set()
    implementations = set()
    siblings: set[str] = set()
    for sighting in own:
        if sighting.route is Route.NATIVE:
            # A named kernel must be proven, also if it has given only empty outputs.
            at_least = (Output(0, sighting.kernel),) if sighting.kernel else ()
            trials.update(Trial(sighting.cell, output) for output in sighting.outputs or at_least)
            siblings.update(f"{sighting.cell}@{sibling}" for sibling in sighting.siblings)
        if sighting.name and sighting.route in (Route.NATIVE, Route.COMPOSITE):
            implementations.add(f"{sighting.cell}@{sighting.name}")
    return Evidence(
        entered=tuple(sorted(cells_by(sightings, Route.NATIVE))),
        trials=tuple(sorted(trials)),
        composite=tuple(sorted(cells_by(own, Route.COMPOSITE) - not_composite)),
        on_cpu=tuple(sorted(on_cpu)),
        helpers_on_cpu=tuple(sorted(f"{caller}@{helper}" for caller, helper in held_up)),
        implementations=tuple(sorted(implementations)),
        siblings=tuple(sorted(siblings)),
    )


def of_function(cell: Cell, seen: Collection[Sighting]) -> set[Sighting]:
    """Return the call of a plain function, in place of the framework's calls inside it. One that falls back stays."""
    on_cpu = {call for call in seen if call.route in (Route.FALLBACK, Route.UNREGISTERED)}
    if not on_cpu:
        return {Sighting(cell)}
    return on_cpu | {Sighting(cell, Route.FALLBACK, helper=call.helper or call.cell) for call in on_cpu}
