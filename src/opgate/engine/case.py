"""A case: one call in one mode, with its reference and its checks."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from opgate.engine.call import Call
from opgate.engine.mode import Mode, Observable, Observation
from opgate.engine.reference import Reference
from opgate.engine.tensors import Array
from opgate.engine.witness import Fusion, Witness
from opgate.model import Cell, Evidence, Result
from opgate.model.check_verdicts import CheckVerdicts
from opgate.model.own_entry import OwnEntry


@dataclass(frozen=True)
class Mismatch:
    """One thing that a check found wrong."""

    signature: str
    """What is wrong and in what way, without any values."""
    message: str
    error: float | None = None
    """For wrong values, what `error_size` gives."""
    output: int | None = None
    """The position of the wrong output. Each output gets only the mismatch of the first check that finds one."""
    input: int | None = None
    element: int = 0
    """The row-major index of a wrong element."""
    mode: Mode | None = None
    """The mode that is wrong, if it is not the case's own."""
    variant: Any = None
    """Which of a check's own runs was wrong, for its script."""

    def when(self, label: str, circumstance: str, variant: Any) -> Mismatch:
        """Return this mismatch as one that showed only in another run of the call."""
        signature = f"{self.signature} {label}"
        return replace(self, signature=signature, message=f"{circumstance}, {self.message}", variant=variant)


@dataclass(frozen=True)
class Run:
    """What a check is given."""

    case: Case
    reference: Reference
    observe: Callable[[Mode], Observation]
    """Makes the case's call in a mode. Each mode runs once, however many checks ask."""
    verdicts: CheckVerdicts = field(default_factory=CheckVerdicts, kw_only=True)
    """How the checks have ended so far."""
    witness: Witness | None = None

    @property
    def observation(self) -> Observation:
        """Return what the call showed in the case's own mode."""
        return self.observe(self.case.mode)


class Check(ABC):
    """One thing that must hold for a call. `opgate.engine.checks` has the table of them."""

    needs: Collection[Observable] = ()
    """The check is left out in a mode that cannot observe these."""
    is_in_every_script = False
    """Whether the script of a crash or an exception ends with this check."""
    calls_again = False
    """Whether the check makes calls of its own. It is then left out once another check has found a fault."""

    @property
    def name(self) -> str:
        """Return the name under which a cell lists the check, which is that of its module."""
        return type(self).__module__.rpartition(".")[2]

    def is_conclusive(self, run: Run) -> bool:
        """Return whether the check would have seen a fault. It is asked after the check has found none."""
        return True

    def with_measures(self, run: Run, evidence: Evidence) -> Evidence:
        """Return a case's evidence with what the check has measured."""
        return evidence

    def applies(self, run: Run) -> bool:
        """Return whether the check has anything to say about a case. This must not make the call."""
        return True

    @abstractmethod
    def mismatches(self, run: Run) -> Iterable[Mismatch]:
        """Yield what is wrong."""

    def before_the_call(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterable[str]:
        """Yield the lines with which a script must begin."""
        return ()

    @abstractmethod
    def script(self, run: Run, mismatches: Sequence[Mismatch]) -> Iterable[str]:
        """Yield the lines of a script that fail while the mismatches are there. With none, check everything."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """What the engine runs as one test."""

    id: str
    job: str
    target: Cell
    call: Call
    mode: Mode
    reference: Callable[[], Reference]
    checks: Sequence[Check]
    evidence: Evidence
    """What is known of the test before it runs."""
    proves: bool = True
    """Whether corruptions are tried if the case passes."""
    other_modes: Sequence[Mode] = ()
    """Those that must agree with `mode`."""
    fusion: Fusion | None = None
    form: str = ""
    """The form of the op that the case is about, such as `in_place`, if a device need not have it."""
    skip: str = ""
    """Why the case cannot run here."""
    simpler: Callable[[Case], Iterable[Case]] = lambda _: ()
    """Takes the case, and gives smaller and plainer forms of it, the boldest first, always in the same order."""
    with_other_values: Callable[[], Case | None] = lambda: None
    """Gives the same call with other values, if its source can."""
    enlarged: Callable[[], Call | None] = lambda: None
    """Gives the call with inputs that are large enough to be split among threads, if its own are not."""
    axes: Callable[[], Iterable[Axis]] = tuple
    """Gives the axes along which the call can grow, if its source can say what a larger call must give."""
    with_values: Callable[[Sequence[Array]], Case | None] = lambda _: None
    """Gives a resized case with these inputs, if its op takes them."""
    rough_reference: Callable[[], Reference] | None = None
    """A cheaper reference that makes no allowances. An output that passes it needs no other."""
    follows: str = ""
    """The id of the plain case whose call this one makes again. It is skipped if that one has failed."""

    def cheapest_reference(self) -> Reference:
        """Return the rough reference, or the only one."""
        return (self.rough_reference or self.reference)()


@dataclass(frozen=True)
class Axis:
    """The dimensions of a call's inputs that must have one length."""

    name: str
    is_last: bool
    """It is the innermost axis of some input."""
    at: Callable[[int], Case | None]
    """Gives the case with this axis at a length and with two rows, or None if the op does not take that."""
    narrow_at: Callable[[int], Case | None]
    """The same with one row."""


class CaseSource(ABC):
    """Gives the cases of one suite in one session."""

    runs_kernels_for_reference = False
    """Whether a crash may be the reference's, and not the fault of the kernel under test."""

    @abstractmethod
    def cases(self, job: str | None = None) -> Iterator[Case]:
        """Yield the cases of one job, or of all."""

    def own_entries(self) -> list[OwnEntry]:
        """Return the entries that the user gave, with the ids that `cases` has given each."""
        return []

    def room_for(self, case: Case, keep_alive: Callable[[], None]) -> AbstractContextManager[None]:
        """Return a context that waits until the host has room for a case."""
        return nullcontext()

    def review(self, case: Case, result: Result) -> Result:
        """Return a case's result, with what only the source knows about a skip or an exception."""
        return result
