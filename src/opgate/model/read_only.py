"""A dataclass that the type checker keeps read-only, for the records that the gate builds for every test.

`frozen=True` sets each field through `object.__setattr__`, which took a twentieth of the gate's time.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dataclasses import field
    from typing import TypeVar, dataclass_transform  # Python 3.10 lacks the second, and never runs this

    T = TypeVar("T")

    @dataclass_transform(frozen_default=True, field_specifiers=(field,))
    def read_only(cls: type[T]) -> type[T]:
        """Make a class a hashable dataclass with slots, whose fields no code may assign."""

else:
    read_only = dataclass(slots=True, unsafe_hash=True)
