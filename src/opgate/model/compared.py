"""What `opgate compare` found in all of a script's processes. Its JSON has the same keys."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Place:
    """Where a call was made. For a gradient, the module and the line are those of the forward call."""

    module: str
    file: str
    line: int
    direction: Literal["forward", "backward"]


@dataclass(frozen=True)
class WrongKernel:
    """A kernel that gave a wrong result. The message and the script are for its first wrong call."""

    op: str
    dtype: str
    calls: int
    """The wrong ones."""
    checked: int
    first: Place
    message: str
    script: str
    note: str
    """What a reader of the script must know, or why there is none."""


@dataclass(frozen=True)
class Calls:
    """Some calls of one kernel."""

    op: str
    dtype: str
    calls: int


@dataclass(frozen=True)
class UncheckedCalls(Calls):
    """Calls that could not be judged."""

    reason: str


@dataclass(frozen=True)
class FirstNan:
    """The first call that made a NaN of inputs that had none."""

    op: str
    dtype: str
    first: Place
    is_wrong: bool | None
    """False if the CPU makes it too, and None if the call could not be judged."""


@dataclass(frozen=True, kw_only=True)
class Compared:
    """The answer for one script."""

    backend: str
    calls: int
    checked: int
    wrong: list[WrongKernel]
    unchecked: list[UncheckedCalls]
    in_part: list[str]
    """The ops with a call of which only some rows or columns were checked."""
    fallback: list[Calls]
    first_nan: FirstNan | None
    incomplete: list[str]
    """Why wrong kernels may have gone unseen."""
    script_status: int

    @property
    def exit_status(self) -> int:
        """Return the status of the command."""
        if self.wrong:
            return 1
        return 3 if self.incomplete else 0
