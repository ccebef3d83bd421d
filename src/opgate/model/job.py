"""What a worker tells the controller before anything runs."""

from dataclasses import dataclass

from opgate.model.cell import Cell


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
    """New tests run more than once."""
    open: bool = False
    """The job's tests are known only once it runs, as with a pytest file or a command."""

    @property
    def suffix(self) -> str:
        """Return the ending that the job's id and the ids of its tests share."""
        suffix = ""
        if self.variant:
            suffix += f"@{self.variant}"
        if self.round > 1:
            suffix += f"#{self.round}"
        return suffix

    @property
    def stand_in(self) -> str:
        """Return the id, less the suffix, of a result for the whole job: a file that cannot be imported, say."""
        return f"{self.suite}::{self.target or '(command)'}"

    @property
    def id(self) -> str:
        """Return the job's name in journals and timings."""
        return f"{self.suite}::{self.target}{self.suffix}"
