"""What a test showed about kernels."""

from dataclasses import dataclass

from opgate.model.cell import Cell


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a test showed about kernels, and how."""

    entered: tuple[Cell, ...] | None = None
    """The kernels that the witness saw. None when there was no witness."""
    proves: tuple[Cell, ...] = ()
    """The kernels for which the test was shown to reject a wrong output."""
    survived: tuple[Cell, ...] = ()
    """The kernels whose corruption the test did not notice."""
    method: str = ""
    """`reference` or `corruption`."""
    mode: str = ""
    sample: str = ""
    tolerance: float | None = None
    """The relative tolerance of a catalog case."""
    steps: int | None = None
    """How far the integers of a catalog case may be off."""
    tolerance_reason: str = ""
    atol: str = ""
    rtol: str = ""
    """With `atol`, what the test passed to comparison helpers, spelt as in `opgate.model.tolerances`."""
    checks: str = ""
    """The test's checks of every form, spelt as in `opgate.model.checks`. Empty when they were not watched."""
    weak: str = ""
    """Why the check of a catalog case proves nothing."""
    flaky: str = ""
    """How the test failed before it passed. A flaky test proves nothing."""


NO_EVIDENCE = Evidence()
