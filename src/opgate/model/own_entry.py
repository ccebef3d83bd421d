"""What the controller and the gate know of an entry in a user's op module."""

from dataclasses import dataclass

from opgate.model.cell import DType
from opgate.model.enums import StrEnum


class Bound(StrEnum):
    """What an entry calls in one build."""

    FUNCTION = "function"
    CUSTOM = "custom"
    """A custom op that has a kernel for the backend."""
    OTHER = "other"
    """One of the framework's own ops, or an op that the backend lacks."""
    MISSING = "missing"
    """An op that the build does not know. Such an entry has no case."""
    NEWER = "newer"
    """An op of a later release, as the entry itself says."""
    NOTHING = "nothing"


@dataclass(frozen=True, kw_only=True)
class OwnEntry:
    """An entry, or its gradient if that is another kernel."""

    name: str
    """As its author wrote it."""
    place: str
    """The same on each backend, and different for each entry of a suite."""
    kernel: str
    """The op of its cells, or its name if it has no binding."""
    bound: Bound
    dtypes: tuple[DType, ...]
    names_dtypes: bool
    """It has a `dtypes=` of its own."""
    is_gradient: bool = False
    has_gradient: bool = False
    """A gradient is checked, or there can be none."""
    suite: str = ""
    tests: tuple[str, ...] = ()
    """Its cases in one session, before any filter."""

    @property
    def is_own_op(self) -> bool:
        """Return whether the entry claims its cells itself."""
        return self.bound in (Bound.FUNCTION, Bound.CUSTOM)

    @property
    def needs_each_dtype(self) -> bool:
        """Return whether the entry must run in each of its dtypes. Otherwise the backend may narrow them."""
        return self.names_dtypes or self.bound is Bound.FUNCTION
