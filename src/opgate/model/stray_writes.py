"""A kernel's write to memory that is not its output's."""

from __future__ import annotations

from typing import NamedTuple

from opgate.model.cell import Cell
from opgate.model.enums import StrEnum
from opgate.model.failure import Failure


class Place(StrEnum):
    """Where a kernel wrote. The order is that of opgate/memory.h."""

    INPUT = "wrote to its input"
    BEFORE_OUTPUT = "wrote before the start of its output"
    AFTER_OUTPUT = "wrote past the end of its output"


class StrayWrite(NamedTuple):
    """`position` counts the kernel's own tensor arguments, or its outputs. A list is one."""

    cell: Cell
    place: Place
    position: int

    def __str__(self) -> str:
        return f"the kernel {self.cell} {self.place} {self.position}"

    @property
    def signature(self) -> str:
        """Return the write as a part of a failure's signature."""
        return f"{self.cell.op} {self.place} {self.position}"


def is_stray_write(failure: Failure | None) -> bool:
    """Return whether a stored failure is one that only a witness can see again."""
    return failure is not None and any(place in failure.signature for place in Place)
