"""What the user may choose about a run."""

from dataclasses import dataclass, field
from pathlib import Path

from opgate.results import files
from opgate.results.manifest import Selection, Shard


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The flags of `opgate run` that decide what runs, and where its results go."""

    out: Path = files.DEFAULT_OUT
    python: str | None = None
    install: tuple[str, ...] = ()
    selection: Selection = field(default_factory=Selection)
    slots: int | None = None
    shard: Shard | None = None
    rehearse: bool = False
    resume: bool = False
    last_failed: bool = False
    changed: str | None = None
    seed: int | None = None
    repeat: int = 1
    max_failures: int | None = None

    @property
    def is_partial(self) -> bool:
        """Return whether the flags leave tests out, so that floors and `require` cannot apply."""
        return bool(self.selection or self.rehearse or self.last_failed or self.shard)
