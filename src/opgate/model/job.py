"""What a worker tells the controller before anything runs."""

import re
from dataclasses import dataclass

from opgate.model.cell import Cell

_ROUND = re.compile(r"#\d+$")


def without_round(test: str) -> str:
    """Return an id without what looks like a round's suffix. Only `Result.round` tells that from a name's own end."""
    return _ROUND.sub("", test) if "#" in test else test


@dataclass(frozen=True)
class Build:
    """A framework build. `id` tells apart two builds of one version."""

    framework: str
    version: str
    id: str

    def __str__(self) -> str:
        return f"{self.framework} {self.version} ({self.id[:12]})"


@dataclass(frozen=True)
class Job:
    """The unit of isolation and scheduling. `tests` maps each planned test's id to the cell it aims at."""

    suite: str
    target: str
    tests: dict[str, Cell | None]
    variant: str = ""
    round: int = 1
    """New tests run more than once, as all do under --repeat."""
    open: bool = False
    """The job's tests are known only once it runs, as with a pytest file or a command."""
    digest: str = ""
    """Of a test file and of the project's modules that it imports."""
    left_out: tuple[str, ...] = ()
    """The tests of an open job that a baseline shows to enter no selected kernel."""

    @property
    def variant_suffix(self) -> str:
        """Return the ending that a test's id has in every round, and so in filters and waivers."""
        return f"@{self.variant}" if self.variant else ""

    @property
    def suffix(self) -> str:
        """Return the ending that the job's id and the ids of its tests share."""
        return f"{self.variant_suffix}#{self.round}" if self.round > 1 else self.variant_suffix

    @property
    def stand_in(self) -> str:
        """Return the id, less the suffix, of a result for the whole job: a file that cannot be imported, say."""
        return f"{self.suite}::{self.target or '(command)'}"

    @property
    def id(self) -> str:
        """Return the job's name in journals and timings."""
        return f"{self.suite}::{self.target}{self.suffix}"
