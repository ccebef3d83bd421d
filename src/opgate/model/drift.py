"""Where a source tree disagrees with itself."""

from dataclasses import dataclass

from opgate.model.cell import DType
from opgate.model.finding_kind import FindingKind


@dataclass(frozen=True)
class Drift:
    """A disagreement between the op lists and the kernel registrations of a source tree."""

    kind: FindingKind
    blocking: bool
    backend: str
    op: str | None
    dtype: DType | None
    message: str
    file: str
    line: int
