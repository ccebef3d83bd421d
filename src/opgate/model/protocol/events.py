"""What a worker tells the controller."""

from dataclasses import dataclass, field

from opgate.model.cell import Cell, DType
from opgate.model.enums import StrEnum
from opgate.model.evidence import NO_EVIDENCE, Evidence
from opgate.model.job import Build, Job
from opgate.model.own_entry import OwnEntry
from opgate.model.proof import Corruption
from opgate.model.protocol.requests import Probe
from opgate.model.result import Result
from opgate.model.stray_writes import StrayWrite


@dataclass(frozen=True)
class ProcessStarted:
    """A process has been forked, and waits for its assignment."""

    pid: int


@dataclass(frozen=True)
class Described:
    """The build, its claims if it can list them, and the reason if there is no witness."""

    build: Build
    claims: list[tuple[str, DType]] | None
    no_witness: str
    wants_trial: bool = False
    """Whether to send `TryBuild`."""
    corruptions: tuple[Corruption, ...] = ()
    """Those that the witness knows."""
    implementations: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """As `Runner.implementations` gives them."""
    lacking: tuple[str, ...] = ()
    """The ops of the claims file that the build does not have."""
    registered: tuple[str, ...] = ()
    """The ops that have a kernel, where `claims` is None."""
    libraries: str = ""
    """With `registered`, a digest of the shared libraries that are loaded."""
    entries: tuple[OwnEntry, ...] = ()
    """Those of the pipeline's own op modules."""
    custom_ops: tuple[str, ...] = ()
    """As `Runner.custom_ops` gives them."""
    imported_ops: tuple[str, ...] = ()
    """The torch ops that the `preload` modules and op modules have defined, also for other devices."""
    defining_lines: tuple[tuple[str, int], ...] = ()
    """Each file and line through which those modules have defined an op."""


@dataclass(frozen=True)
class ProbedDtypes:
    """The dtypes that an op does not refuse."""

    op: str
    dtypes: tuple[DType, ...]
    is_sure: bool
    """Every call could be made, on a device that works. Only such an answer is kept for later runs."""


@dataclass(frozen=True)
class WitnessChecked:
    """How the witness did on one known kernel. With neither a pass nor a `fault`, the kernel could not tell."""

    passed: bool = False
    fault: str = ""


@dataclass(frozen=True)
class Listed:
    """The jobs of a suite in one session."""

    jobs: list[Job]
    uncheckable: dict[str, str] = field(default_factory=dict)
    """The ops that have nothing to check, each with the reason."""
    own_entries: list[OwnEntry] = field(default_factory=list)
    """The entries of the suite's own op modules, each with its cases."""
    left_out: list[Job] = field(default_factory=list)
    """The cases that the backend's `modes` and `gradients` leave out."""


@dataclass(frozen=True)
class FileNames:
    """The globs of the files that hold tests."""

    globs: list[str]


@dataclass(frozen=True)
class Script:
    """A case as a stand-alone script."""

    text: str


@dataclass(frozen=True)
class Collected:
    """The tests that an open job turned out to have, each with its aim."""

    tests: dict[str, Cell | None]


@dataclass(frozen=True)
class TestStarted:
    """From now on, a crash or a hang is charged to this test."""

    test: str
    evidence: Evidence = NO_EVIDENCE
    """What is known of the test before it runs."""
    is_preparing: bool = False
    """Only the test's reference runs so far, so a crash or a hang leaves the test skipped."""


@dataclass(frozen=True)
class TestFinished:
    """A test has a result."""

    result: Result
    device_error: bool = False
    """The test left the device in a bad state, so the process ends."""


@dataclass(frozen=True)
class ProbeStarted:
    """A test that took `seconds` is about to run again with a kernel corrupted."""

    probe: Probe
    seconds: float


class ProbeOutcome(StrEnum):
    """What a corrupted run showed."""

    NOTICED = "noticed"
    MISSED = "missed"
    INCONCLUSIVE = "inconclusive"
    UNCHANGED = "unchanged"
    """No output was changed, so the run does not even show that the test gives that output."""


@dataclass(frozen=True)
class ProbesFinished:
    """Some probes of one test have their outcomes."""

    outcomes: list[tuple[Probe, ProbeOutcome]]


@dataclass(frozen=True)
class KernelsWrote:
    """In a run of a test with nothing corrupted, kernels wrote where they must not. The process then ends."""

    test: str
    writes: list[StrayWrite]


@dataclass(frozen=True)
class Timed:
    """How long one run of a test takes, or else the result that says why it cannot be timed."""

    seconds: float
    problem: Result | None = None
    loaded: dict[str, list[str]] = field(default_factory=dict)
    """With a test's first time, the files that the process has loaded. They show which build it runs."""


@dataclass(frozen=True)
class Done:
    """The request has been carried out to its end. The process must still exit with status 0."""


@dataclass(frozen=True)
class Waiting:
    """After `Done`, the process waits for another assignment, because a new process would be slow to start."""


@dataclass(frozen=True)
class Unfit:
    """The build cannot serve the backend."""

    reason: str
    may_lack: bool


@dataclass(frozen=True)
class Refused:
    """The request met a usage error."""

    message: str


@dataclass(frozen=True)
class Exited:
    """The process has ended. The fork server sends this. A negative code is a signal."""

    code: int


Event = (
    ProcessStarted
    | Described
    | ProbedDtypes
    | WitnessChecked
    | Listed
    | FileNames
    | Script
    | Collected
    | TestStarted
    | TestFinished
    | ProbeStarted
    | ProbesFinished
    | KernelsWrote
    | Timed
    | Done
    | Waiting
    | Unfit
    | Refused
    | Exited
)
