"""What the controller asks of a worker."""

from dataclasses import dataclass, field
from typing import Any

from opgate.model.access import AccessLog
from opgate.model.cell import Cell, DType, Tolerance
from opgate.model.failure import Failure
from opgate.model.narrowing import Narrowing
from opgate.model.patterns import Filter
from opgate.model.proof import Corruption, Output
from opgate.model.result import Outcome, Result
from opgate.model.trace import Call

PICKLE_PROTOCOL = 4
"""Fixed, because the two sides may run different versions of Python."""


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    """All that is fixed when a worker starts. The settings travel on its command line, as JSON."""

    framework: str
    backend: str
    runner: str
    """`module:Class`."""
    options: dict[str, Any] = field(default_factory=dict)
    prepare: str | None = None
    fork: bool = False
    witness: bool = False
    cache: str = ""
    pytest: bool = False
    """Whether the worker serves a pytest suite, and not the catalog."""
    preload: tuple[str, ...] = ()
    setup: str | None = None
    device_errors: tuple[str, ...] = ()
    declared: tuple[str, ...] = ()
    """The ops of the backend's claims file."""
    checked: tuple[str, ...] = ()
    """The files of `opgate check`. The worker loads them, and not the built-in catalog."""


@dataclass(frozen=True)
class DoNotRun:
    """The waivers that keep a job's tests from running, each as its selector and its reason."""

    waivers: tuple[tuple[Filter, str], ...] = ()
    suffix: str = ""
    """The ending that the job's test ids have in waivers and filters."""

    def skip(self, test: str, aim: Cell | None) -> Result | None:
        """Return the result to give in place of running a test, or None if the test may run."""
        for selector, reason in self.waivers:
            if selector.selects(test + self.suffix, aim):
                return Result(test, Outcome.SKIPPED, message=reason, aim=aim, skipped_by_waiver=True)
        return None


@dataclass(frozen=True, kw_only=True)
class CatalogCases:
    """Which cases a catalog suite has in one session."""

    suite: str
    framework: str
    dtype: DType
    modules: tuple[str, ...]
    samples: str
    """`ordinary`, `all` or `deep`."""
    fuzz: int
    seed: int
    rehearse: bool
    narrowing: Narrowing = field(default_factory=Narrowing)
    wanted: Filter = field(default_factory=Filter)
    """A listing may leave out the cases that this does not select."""


@dataclass(frozen=True, kw_only=True)
class RecordedCalls:
    """The calls that a replay suite has in one session, by op and by name."""

    suite: str
    dtype: DType
    calls: dict[str, dict[str, Call]]
    modules: tuple[str, ...]
    """The pipeline's own op modules. What their entries say of an op holds for its replays too."""
    rehearse: bool
    lock: str
    """The file that a host's jobs lock while they replay a huge call."""
    narrowing: Narrowing = field(default_factory=Narrowing)


@dataclass(frozen=True)
class Probe:
    """A run of a test with one output of one kernel corrupted in one way."""

    test: str
    cell: Cell
    output: Output
    corruption: Corruption


@dataclass(frozen=True, kw_only=True)
class ProofPlan:
    """What a pytest job has still to prove by corruption, once all of its tests have run."""

    passed: tuple[Result, ...]
    """The job's tests that passed, in the order in which they ran."""
    probes: tuple[Probe, ...]
    """The probes that are worth trying, in order. Those of one test stand together."""
    fragile: frozenset[str]
    """The tests that have stopped passing after a wrong output. They are run uncorrupted after each probe."""
    on_import: Probe | None = None
    """The corruption of all the `probes`, if it must begin before the file is imported."""


@dataclass(frozen=True)
class Describe:
    """Asks for `Described`."""

    modules: tuple[str, ...]
    """The pipeline's own op modules, which may define ops."""


@dataclass(frozen=True)
class TryBuild:
    """Asks to run one kernel on the card, and for `Done` or `Unfit`."""


@dataclass(frozen=True)
class ProbeDtypes:
    """Asks for the `ProbedDtypes` of each of these ops. Each op is announced as a test, and each call as `OP/DTYPE`."""

    modules: tuple[str, ...]
    ops: tuple[str, ...]
    fatal: frozenset[str]
    """The ops and the calls that have ended a process. They are not tried again, and their dtypes are claimed."""


@dataclass(frozen=True)
class CheckWitness:
    """Asks to try the witness on known kernels, and for a `WitnessChecked` of each, until one passes."""

    claimed: frozenset[Cell]
    dtypes: tuple[DType, ...]
    tried: frozenset[str]
    """The ops that an earlier process has tried."""


@dataclass(frozen=True)
class ListCases:
    """Asks for `Listed`."""

    cases: CatalogCases | RecordedCalls


@dataclass(frozen=True, kw_only=True)
class RunCases:
    """Asks to run the cases of one op."""

    cases: CatalogCases | RecordedCalls
    op: str
    tests: tuple[str, ...]
    failed: tuple[str, ...]
    """The cases that failed in an earlier process of the job."""
    tolerances: dict[str, Tolerance]
    """The tolerances that a vendor or the pipeline widens, by kernel."""
    do_not_run: DoNotRun


@dataclass(frozen=True)
class WriteScript:
    """Asks for a `Script` of the one case that `run` names, after some steps of shrinking."""

    run: RunCases
    failure: Failure
    steps: tuple[int, ...]


@dataclass(frozen=True)
class ShrinkCase:
    """Asks to try simpler forms of the one case that `run` names. Each try is a test, named by its step."""

    run: RunCases
    failure: Failure
    steps: tuple[int, ...] = ()
    """The steps that have kept the failure so far."""
    first_try: int = 0


@dataclass(frozen=True, kw_only=True)
class TimedKernels:
    """Which kernels a speed suite times in one session."""

    suite: str
    framework: str
    dtypes: tuple[DType, ...]
    ops: tuple[str, ...]
    """Globs of the kernels that are timed through the catalog's entries."""
    modules: tuple[str, ...]
    calls: dict[Cell, dict[str, Call]]
    """The recorded calls to time, by name."""


@dataclass(frozen=True)
class ListTimings:
    """Asks for `Listed`."""

    kernels: TimedKernels


@dataclass(frozen=True)
class TimeKernels:
    """Asks for `Collected`, after which the process answers each `Turn` with `Timed` until it is killed."""

    kernels: TimedKernels
    op: str


@dataclass(frozen=True)
class Turn:
    """Tells a process that has been asked to `TimeKernels` to time one test now."""

    test: str


@dataclass(frozen=True)
class FindFileNames:
    """Asks for the `FileNames` that a project's pytest settings give these folders."""

    folders: tuple[str, ...]
    args: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class RunPytest:
    """Asks to run one pytest file."""

    path: str
    file_id: str
    scratch: str
    """An empty folder that is removed when the job has ended."""
    args: tuple[str, ...]
    dtype: DType | None
    device_dtypes: tuple[DType, ...]
    selection: Filter
    exclude: tuple[str, ...]
    left_out: frozenset[str]
    """The tests that are known to enter no selected kernel."""
    only: str | None
    """The one test to run, in a retry."""
    known: tuple[str, ...]
    """The tests that the job's first process collected."""
    done: frozenset[str]
    """The tests that an earlier process of the job has run."""
    repeatable: frozenset[str]
    """Those of `done` that ran, and left their process fit to go on."""
    do_not_run: DoNotRun
    proof: ProofPlan | None
    """With a plan the process only proves, so that a corrupted run has no part in the verdict."""


@dataclass(frozen=True)
class RunCommand:
    """Asks the forked process to become a command."""

    words: tuple[str, ...]
    cwd: str


Request = (
    Describe
    | TryBuild
    | ProbeDtypes
    | CheckWitness
    | ListCases
    | RunCases
    | WriteScript
    | ShrinkCase
    | ListTimings
    | TimeKernels
    | FindFileNames
    | RunPytest
    | RunCommand
)


@dataclass(frozen=True)
class Assignment:
    """A request, and the number of cards that its process was given."""

    request: Request
    cards: int
    access_log: AccessLog | None = None
    may_stay: bool = False
    """The process may answer with `Waiting`, and take another assignment."""
