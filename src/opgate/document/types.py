"""The types that a key in a YAML file may have, beyond Python's own."""

import pkgutil
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NewType

import msgspec

Name = NewType("Name", str)
"""A name in which letter case does not matter."""
Positive = Annotated[int, msgspec.Meta(gt=0)]
Count = Annotated[int, msgspec.Meta(ge=0, le=100)]
SampleCount = Annotated[int, msgspec.Meta(ge=0, le=1000)]
Seconds = Annotated[float, msgspec.Meta(gt=0)]
Devices = Positive | Literal["all"]
KeyPath = tuple[str | int, ...]
"""The keys and list positions that lead from the top of a file to a value."""
ADDED_KEY = {"added": True}
"""The metadata of a field that format 1 lacks. At its default, it leaves a pipeline's digest as it was."""


class ByKind:
    """Marks a record whose key `kind` chooses its dataclass, as in `Annotated[Base, ByKind(...)]`."""

    def __init__(self, classes: Mapping[str, str]) -> None:
        """`classes` gives the `module:Class` of each kind. A class is imported when a file first uses it."""
        self._classes = classes
        self.names = list(classes)

    def load(self, name: str) -> Any:
        """Return the dataclass of a kind."""
        return pkgutil.resolve_name(self._classes[name])
