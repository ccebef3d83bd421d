"""What the user may choose about a run."""

from dataclasses import dataclass, field
from pathlib import Path

from opgate.results import files
from opgate.results.manifest import Selection, Shard
from opgate.run.executors.cluster import Cluster


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The flags of `opgate run` and `opgate ci`."""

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
    baseline: Path | None = None
    as_json: bool = False
    cluster: Cluster | None = None
    side_by_side: bool = False
    """Whether other processes run other sessions of the same run, as under `tox -p`."""

    @property
    def is_partial(self) -> bool:
        """Return whether the flags leave tests out, so that floors and `require` cannot apply."""
        return bool(self.selection or self.rehearse or self.last_failed or self.shard)
