"""Where a source tree disagrees with itself."""

from dataclasses import dataclass

from opgate.model.cell import DType


@dataclass(frozen=True)
class Drift:
    kind: str
    blocking: bool
    backend: str
    op: str | None
    dtype: DType | None
    message: str
    file: str
    line: int
