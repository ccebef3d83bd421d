"""Where the paths that a pipeline names are looked for."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Folders:
    """The pipeline file and the framework's source tree."""

    pipeline: Path
    source: Path | None

    def resolve(self, path: str) -> Path:
        """Return a path that is relative to the pipeline file."""
        # Not Path.resolve: following the link to a virtual environment's interpreter would leave the environment.
        return self.pipeline.absolute().parent / Path(path).expanduser()

    def locate(self, path: str) -> Path:
        """Return a suite's path: beside the pipeline file, or else in the source tree."""
        beside = self.resolve(path)
        if self.source and not beside.exists():
            return self.source / path
        return beside

    @property
    def roots(self) -> list[Path]:
        """Return the folders in which a suite's paths are looked for, in order."""
        if self.source:
            return [self.resolve("."), self.source]
        return [self.resolve(".")]
