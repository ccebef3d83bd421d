"""What a test showed about kernels."""

from opgate.model.cell import Cell
from opgate.model.proof import Trial
from opgate.model.read_only import read_only
from opgate.model.speed import Speed


@read_only
class Evidence:
    """What a test showed about kernels, and how."""

    entered: tuple[Cell, ...] | None = None
    """The kernels that the witness saw. None when there was no witness."""
    proves: tuple[Cell, ...] = ()
    """The kernels for which the test was shown to reject a wrong output. Where a kernel has `trials`, those decide."""
    survived: tuple[Cell, ...] = ()
    """The kernels of which the test noticed no corruption: its aim, or any in results of format 1."""
    trials: tuple[Trial, ...] = ()
    method: str = ""
    """`reference`, `replay` or `corruption`."""
    relies_on: tuple[Cell, ...] = ()
    """The CPU's kernels that gave a replay's reference. Its trials count only if other tests prove these."""
    shared: tuple[Cell, ...] = ()
    """The kernels that ran before the test, for its file's import or for fixtures that tests share."""
    ran_process: bool = False
    """The test, or what it shares with others, ran another process, whose kernels no witness saw."""
    composite: tuple[Cell, ...] = ()
    """The ops that ran, and only passed their work on to other kernels of the backend."""
    on_cpu: tuple[Cell, ...] = ()
    """The ops that were called on the backend, and whose work the CPU did."""
    helpers_on_cpu: tuple[str, ...] = ()
    """The ops that did not fall back themselves and called one that did, each as `CALLER@HELPER`."""
    culprits: tuple[Cell, ...] = ()
    """The kernels other than its aim that are known to have failed a case."""
    suspects: tuple[Cell, ...] = ()
    """The other kernels that have failed a case if their own tests fail in the same way, the likeliest first."""
    implementations: tuple[str, ...] = ()
    """The named kernels and overloads behind `entered`, each as `CELL@NAME`."""
    siblings: tuple[str, ...] = ()
    """The other kernels of the cells in `entered`, each as `CELL@NAME`. Commas join the overloads of one kernel."""
    unregistered: str = ""
    """The form of the op for which the device has no kernel, so that a catalog case was skipped."""
    called: tuple[str, ...] = ()
    """The framework's ops that a function called."""
    delegated: bool = False
    """Those ops did all of the function's work."""
    refused: str = ""
    """Why a function's case was skipped, as when it takes no other size."""
    mode: str = ""
    sample: str = ""
    arguments: tuple[str, ...] = ()
    """What the case gave its kernel, spelt as in `opgate.model.arguments`. Cases that add nothing leave it out."""
    gradient_of: str = ""
    """For a case of a gradient, the forward kernel."""
    edge: bool = False
    """The sample is an edge or a generated one, so a failure is less severe than one on ordinary input."""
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
    verdicts: str = ""
    """How the engine's checks of a case ended, spelt as in `opgate.model.check_verdicts`."""
    accuracy: float | None = None
    """The RMS error of a case's worst output, over that of a rightly rounded result."""
    weak: str = ""
    """Why the check of a catalog case proves nothing."""
    unchecked: str = ""
    """Why a skipped test could not check what it was asked to check. The run is then incomplete."""
    speed: Speed | None = None
    flaky: str = ""
    """How the test failed before it passed. A flaky test proves nothing."""


NO_EVIDENCE = Evidence()
