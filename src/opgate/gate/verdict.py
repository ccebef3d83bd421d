"""What the gate says: the contents of gate.json."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from opgate.junit.counting import Totals
from opgate.model import Build, Cell, Device, DType, Failure, FindingKind
from opgate.model.enums import StrEnum
from opgate.model.proof import Corruption
from opgate.model.trace import Need
from opgate.results.entered import EnteredKernels
from opgate.results.files import FORMAT
from opgate.results.plan import Origin


class Verdict(StrEnum):
    """The gate's answer."""

    PASS = "pass"
    FAIL = "fail"
    INCOMPLETE = "incomplete"

    @property
    def exit_status(self) -> int:
        """Return the exit status of a command that gives this verdict."""
        return {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCOMPLETE: 3}[self]


class State(StrEnum):
    """The states of a cell, in order of precedence: a cell has the first that applies."""

    UNSUPPORTED = "unsupported"
    FAILED = "failed"
    NOT_RUN = "not_run"
    FALLBACK = "fallback"
    HELD_UP = "held_up"
    PROVEN = "proven"
    REACHED = "reached"
    UNTESTED = "untested"


class Severity(StrEnum):
    """On what input a cell fails or falls back."""

    ORDINARY = "ordinary"
    """An ordinary case of the catalog, or a marked test."""
    EDGE = "edge"
    """Any other input. Reports name its class, since models do use other layouts, sizes and attributes."""


class Cases(msgspec.Struct):
    """How the tests that aim at a cell ended. One that fell back has failed."""

    passed: int = 0
    failed: int = 0


class CellChecks(msgspec.Struct, frozen=True):
    """The engine's checks of a cell, by name. One that any of its cases failed is in neither list."""

    passed: list[str] = []
    unchecked: list[str] = []
    """Those that no case of the cell could make."""


class Since(msgspec.Struct, frozen=True):
    """A run: the first of those in which a test has failed without a break, or the last in which it passed."""

    time: str
    commit: str
    run: str = ""
    """Its id, if it is known from a history and not from a baseline."""


class NextStep(msgspec.Struct, frozen=True):
    """One thing to do about a blocking finding."""

    advice: str
    """A clause in lower case, which leads up to the command."""
    command: str
    """Quoted for a POSIX shell, and right for the folder in which the gate ran."""


ABOUT_PROOF = (FindingKind.UNPROVEN, FindingKind.UNPROVEN_CLAIM, FindingKind.LOST_PROOF, FindingKind.COVERAGE)


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    """One thing that the gate has to say."""

    kind: FindingKind
    blocking: bool
    message: str
    verdict: Verdict | None = None
    """The verdict that a blocking finding leads to."""
    session: str = ""
    test: str = ""
    cell: str = ""
    kernels: tuple[str, ...] | None = None
    suspects: tuple[str, ...] = ()
    """For a failed test without an aim, the counted kernels at which to look first, if they are few."""
    detail: str = ""
    waiver: str = ""
    reproduce: str = ""
    failure: Failure | None = None
    card: str = ""
    report: str = ""
    """The other tool's file that holds the test."""
    owner: str = ""
    issue: str = ""
    """With `owner`, what the waiver says."""
    waiver_position: int | None = None
    """Its key in the judgement's `waivers`."""
    edge: bool = False
    """The test's input is an edge or a generated one."""
    input_class: str = ""
    """With `edge`, what is unusual about that input."""
    since: Since | None = None
    last_good: Since | None = None
    """With `since`, the last run of the history in which the test passed."""
    round: int = 1
    """From 2 on, `test` ends in `#ROUND`."""
    suite: str = ""
    """The `<testsuite>` of another tool's test."""
    error: float | None = None
    """The size of the failure's largest numeric error."""
    holds_up: tuple[str, ...] = ()
    """The other cells that cannot be judged, because their tests meet this fault."""
    holds_up_gradients: tuple[str, ...] = ()
    """Those of which only the gradient meets it. That is made of other ops, so these cells keep their states."""
    script: str = ""
    """The file in which `opgate check` has written this failure out."""
    next_steps: tuple[NextStep, ...] = ()
    """What to do about a blocking finding, in order. The fix comes before the waiver."""

    @property
    def name(self) -> str:
        """Return the id that the test has in its first round."""
        return self.test.removesuffix(f"#{self.round}") if self.round > 1 else self.test

    @property
    def may_be_consequence(self) -> bool:
        """Return whether it blocks for want of proof, which a failed or missing test may explain."""
        return self.blocking and self.kind in ABOUT_PROOF


def failing(kind: FindingKind, message: str, session: str = "") -> Finding:
    """Return a finding that makes the verdict `fail`."""
    return Finding(kind, True, message, Verdict.FAIL, session)


def incomplete(kind: FindingKind, message: str, session: str = "") -> Finding:
    """Return a finding that makes the verdict `incomplete`."""
    return Finding(kind, True, message, Verdict.INCOMPLETE, session)


def advisory(kind: FindingKind, message: str, session: str = "") -> Finding:
    """Return a finding that does not block."""
    return Finding(kind, False, message, None, session)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    """Return the worst verdict that any of the findings leads to."""
    verdicts = {finding.verdict for finding in findings}
    if Verdict.FAIL in verdicts:
        return Verdict.FAIL
    if Verdict.INCOMPLETE in verdicts:
        return Verdict.INCOMPLETE
    return Verdict.PASS


_CORRUPTED = {
    Corruption.ZEROS: "all zeros",
    Corruption.SCALED: "scaled",
    Corruption.ONE_ELEMENT: "wrong in one element",
    Corruption.TOO_HIGH: "too high",
    Corruption.TOO_LOW: "too low",
    Corruption.NAN: "partly NaN",
}


class CellReport(msgspec.Struct, frozen=True):
    """A claimed cell and its state."""

    backend: str
    op: str
    dtype: DType
    state: State
    waived: bool
    tests: list[str]
    """The first few tests that give the cell its state."""
    reproduce: str
    survives: list[Corruption] = []
    """For a reached cell, the corruptions that no test noticed in one of the `open_outputs`."""
    noticed: list[Corruption] = []
    """For a reached cell, the corruptions that a test did notice in some output."""
    open_outputs: list[str] = []
    tighten: str = ""
    """A test that passes with a corruption that survives, and that the user can edit."""
    weak_case: str = ""
    """In place of `tighten`, such a test that opgate generated."""
    unentered: list[str] = []
    """For a reached cell, the overloads or implementations whose kernel no test entered."""
    flaky: list[str] = []
    """For a reached cell, the first few tests that would prove it, had they not also failed in this run."""
    meets_format_2: bool = False
    """The cell is reached, and the rule of format 2 would call it proven."""
    composite: bool = False
    """A test saw the op pass its work on to other kernels."""
    implementations: dict[str, State] = {}
    """The kernels or overloads that share the cell. Those of an op with one kernel are at most `reached`."""
    unregistered: list[str] = []
    """The forms of the op for which the device has no kernel."""
    relies_on: list[str] = []
    """For a reached cell, the references of its replays that nothing else proves."""
    passing: list[str] = []
    """For a cell that fails or falls back, the first few tests that entered it and passed."""
    failing: list[str] = []
    """The first few tests without an aim that entered it and failed. Waived ones count only for an untested cell."""
    held_by: list[str] = []
    """The kernels whose faults some of this cell's tests have met."""
    severity: Severity | None = None
    cases: Cases = msgspec.field(default_factory=Cases)
    checks: CellChecks = msgspec.field(default_factory=CellChecks)
    accuracy: float | None = None
    """The RMS error of its least accurate case, over that of a rightly rounded result."""
    least_accurate: str = ""
    """That case."""
    called: list[str] = []
    """The framework's ops that a function called."""
    delegated: int = 0
    """In so many cases, those ops did all the work of a call."""
    input_classes: list[str] = []
    """For the severity `edge`, the classes of input on which it fails."""
    awaits: list[str] = []
    """For a cell without a proof or a fault, the sessions whose missing results may prove it."""

    @property
    def cell(self) -> Cell:
        """Return the cell that is reported on."""
        return Cell(self.backend, self.op, self.dtype)

    @property
    def unnoticed(self) -> str:
        """Return what survives, in words."""
        *others, last = (_CORRUPTED[corruption] for corruption in self.survives)
        ways = f"{', '.join(others)} or {last}" if others else last
        return f"the tests still pass when output {' or '.join(self.open_outputs)} is {ways}"

    @property
    def how_to_prove(self) -> str:
        """Return what a user can do about a `weak_case`."""
        return f"opgate generated that test; to prove {self.op}, add an op entry with other samples, or a pytest test"


@dataclass(frozen=True)
class BackendReport:
    """A backend's figures, and what it ran on."""

    claimed: int | None = None
    """The denominator of coverage. None when the backend's claims are not known."""
    proven: int = 0
    reached: int = 0
    failed: int = 0
    fallback: int = 0
    held_up: int = 0
    not_run: int = 0
    untested: int = 0
    unsupported: int = 0
    excluded: int = 0
    left_out: int = 0
    """The cases that the backend's `modes` and `gradients` keep from running."""
    waived: int = 0
    ordinary: int = 0
    """With `edge`, the cells that fail or fall back, by severity."""
    edge: int = 0
    coverage: float | None = None
    floor: float = 0
    declared: bool = False
    """The claims come from a file, and not from the build."""
    build: Build | None = None
    devices: tuple[Device, ...] = ()
    claims: dict[str, tuple[DType, ...]] = field(default_factory=dict)
    """All the claims, before the pipeline or a filter narrows them, apart from the `unprobed` ops."""
    unprobed: tuple[str, ...] = ()
    """The ops that have a kernel, and whose dtypes no session had a need to find."""
    corruptions: tuple[Corruption, ...] | None = None
    """Those that the witness knows. None in format 1, where zeros made a proof."""
    refused: dict[str, tuple[DType, ...]] = field(default_factory=dict)
    """By op, the pipeline's dtypes that are not claimed because the kernel refused a trial call."""
    input_classes: dict[str, int] = field(default_factory=dict)
    """How many of the `edge` cells fail on each class of input, the most first."""
    own_ops: bool = False
    """The `declared` claims are the project's own ops, and no file lists them."""


class WaiverReport(msgspec.Struct, frozen=True):
    """A waiver that was used, in words."""

    file: str
    scope: str
    end: str
    owner: str
    issue: str


class WorkloadAnswer(msgspec.Struct, frozen=True):
    """Whether a workload runs with one dtype in the place of its floats, or with None as it was recorded."""

    dtype: DType | None
    answer: str
    """`yes`, `no` or `not known`."""
    reason: str
    needs: list[Need]
    """Those that fail come first."""
    unreplayed: list[str] = []
    """The ops of which some recorded call has not passed its replay."""


class WorkloadReport(msgspec.Struct, frozen=True):
    """What a replayed trace needs on one backend."""

    name: str
    backend: str
    needs: list[Need]
    """In the recorded dtypes."""
    answers: list[WorkloadAnswer] = []


class SpeedReport(msgspec.Struct, frozen=True):
    """A timed kernel. `opgate.model.speed.Speed` explains the numbers."""

    cell: str
    test: str
    status: str
    """`ok`, `slower`, or `noisy` if the host could not tell."""
    ratio: float
    low: float
    high: float
    seconds: float
    against: str
    earlier: list[float] = []
    """The ratios in the history, oldest first."""


class Repeat(msgspec.Struct):
    """How often a test failed under --repeat."""

    session: str
    test: str
    runs: int = 0
    failed: int = 0
    rate: float = 0


class RandomFault(msgspec.Struct, frozen=True):
    """How many of a cell's `fuzz` samples failed in one way, and the largest of their errors."""

    failed: int
    drawn: int
    error: float | None = None


class ReportsOrigin(msgspec.Struct, frozen=True):
    """When and where other tools' reports were made."""

    digest: str
    """Of their contents."""
    time: str
    host: str
    """The one that they all name, if they do."""
    checkout: Origin
    """The one in which they were judged."""


class Trend(msgspec.Struct, frozen=True):
    """One full run of the history."""

    run: str
    time: str
    commit: str
    backends: dict[str, tuple[float | None, int]]
    """The coverage, and the number of cells that fail or fall back."""
    verdict: str = ""


@dataclass(frozen=True)
class FlakyTest:
    """A test whose outcome has changed while the source, the build and the test stayed the same."""

    test: str
    flips: int
    runs: int
    """In which it ran. Each round of --repeat is one."""
    failed: int
    """In so many of those runs."""
    passes_since: int
    """The runs since its last failure. The test has healed when this keeps growing."""
    backend: str
    session: str
    """For another tool's test, its suite."""
    cards: dict[str, int]
    """The number of its failures on each card. This and the next two count only the runs among which it flipped."""
    failures: list[str]
    error: float | None
    """The size of its largest numeric error."""
    doubtful: bool
    """The source of its runs is not known, and a regression and its fix would explain the flips."""


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """The contents of gate.json."""

    format: int = FORMAT
    verdict: Verdict
    scope: str
    rehearsal: bool = False
    totals: Totals
    backends: dict[str, BackendReport] = field(default_factory=dict)
    cells: list[CellReport] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    origin: Origin | None = None
    time: str = ""
    """When the first of the judged sessions began."""
    baseline: str | None = None
    """What the results were compared with."""
    failures: dict[str, list[str]] = field(default_factory=dict)
    """By backend, every test that failed or fell back. With `tolerances`, it is here for later use as a baseline."""
    tolerances: dict[str, dict[str, str]] = field(default_factory=dict)
    """By cell for the catalog, and by `BACKEND TEST` for other tests."""
    signatures: dict[str, dict[str, list[str]]] | None = None
    """By session and test, each failure as `KIND: SIGNATURE`. None in format 1."""
    errors: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    """By session, test and signature, the size of each numeric error."""
    causes: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By session and test, what `opgate.model.cause` says of each failure."""
    failed_in: dict[str, list[str]] = field(default_factory=dict)
    """The reports in which each of other tools' tests failed."""
    seeds: dict[str, int] = field(default_factory=dict)
    """By session."""
    random_faults: dict[str, dict[str, RandomFault]] = field(default_factory=dict)
    """By cell and failure."""
    passed: dict[str, bytes] = field(default_factory=dict)
    """By session, the ids of the tests that passed, with NULs between, in zlib and base64. Another tool's test has its
    suite after a tab."""
    entered: dict[str, EnteredKernels] = field(default_factory=dict)
    """By session, the kernels that each test entered."""
    changed_since: str = ""
    """The commit whose changes selected the tests."""
    pull_request: str | None = None
    """What shows that the run is a pull request's. Empty if nothing does, and None in formats 1 and 2."""
    reports: ReportsOrigin | None = None
    waivers: dict[int, WaiverReport] = field(default_factory=dict)
    """By their positions among all of the pipeline's."""
    workloads: list[WorkloadReport] = field(default_factory=list)
    repeats: list[Repeat] = field(default_factory=list)
    speed: list[SpeedReport] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)
    flaky: list[FlakyTest] = field(default_factory=list)
    """The flakiest tests of the history, whatever they did in this run."""
