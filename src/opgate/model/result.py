"""What one test did."""

from dataclasses import dataclass, field

from opgate.model.cell import Cell
from opgate.model.word import Word


class Outcome(Word):
    PASSED = "passed"
    FAILED = "failed"
    ERROR = "error"
    SKIPPED = "skipped"


@dataclass(frozen=True, slots=True)
class Result:
    test: str
    outcome: Outcome
    seconds: float = 0.0
    message: str = ""
    detail: str = ""
    aim: Cell | None = None
    entered: tuple[Cell, ...] | None = None
    """The kernels that the witness saw. None when there was no witness."""
    proves: tuple[Cell, ...] = ()
    """The kernels for which this test was shown to reject a wrong output."""
    notes: dict[str, str] = field(default_factory=dict)
    """How the evidence was got: mode, sample, variant, method and the like."""
    output: str = ""
    properties: tuple[tuple[str, str], ...] = ()
    """With `output`, what another tool's report said beyond that."""

    @property
    def failed(self) -> bool:
        return self.outcome is Outcome.FAILED or self.outcome is Outcome.ERROR

    @property
    def fell_back(self) -> bool:
        """It passed without entering the kernel it aims at."""
        witnessed = self.outcome is Outcome.PASSED and self.aim is not None
        return witnessed and self.entered is not None and self.aim not in self.entered
