"""What the gate says: the contents of gate.json."""

from dataclasses import dataclass, field

import msgspec

from opgate.junit.counting import Totals
from opgate.model import Build, Device, DType
from opgate.model.word import Word
from opgate.results.files import FORMAT
from opgate.results.manifest import Origin


class Verdict(Word):
    PASS = "pass"
    FAIL = "fail"
    INCOMPLETE = "incomplete"

    @property
    def exit_status(self) -> int:
        return {Verdict.PASS: 0, Verdict.FAIL: 1, Verdict.INCOMPLETE: 3}[self]


class State(Word):
    """In order of precedence: a cell has the first that applies."""

    UNSUPPORTED = "unsupported"
    FAILED = "failed"
    NOT_RUN = "not_run"
    FALLBACK = "fallback"
    PROVEN = "proven"
    REACHED = "reached"
    UNTESTED = "untested"


class Finding(msgspec.Struct, frozen=True, omit_defaults=True):
    kind: str
    blocking: bool
    message: str
    verdict: Verdict | None = None
    """The verdict that a blocking finding leads to."""
    session: str = ""
    test: str = ""
    cell: str = ""
    kernels: tuple[str, ...] | None = None
    detail: str = ""
    waiver: str = ""
    reproduce: str = ""


def failing(kind: str, message: str, session: str = "") -> Finding:
    return Finding(kind, True, message, Verdict.FAIL, session)


def lacking(kind: str, message: str, session: str = "") -> Finding:
    return Finding(kind, True, message, Verdict.INCOMPLETE, session)


def advisory(kind: str, message: str, session: str = "") -> Finding:
    return Finding(kind, False, message, None, session)


class CellReport(msgspec.Struct, frozen=True):
    backend: str
    op: str
    dtype: DType
    state: State
    waived: bool
    tests: list[str]
    """The first few tests that give the cell its state."""
    reproduce: str


@dataclass(frozen=True)
class BackendReport:
    claimed: int | None = None
    """The denominator of coverage. None when the backend's claims are not known."""
    proven: int = 0
    reached: int = 0
    failed: int = 0
    fallback: int = 0
    not_run: int = 0
    untested: int = 0
    unsupported: int = 0
    excluded: int = 0
    waived: int = 0
    coverage: float | None = None
    floor: float = 0
    declared: bool = False
    """The claims come from a file, and not from the build."""
    build: Build | None = None
    devices: tuple[Device, ...] = ()
    claims: dict[str, tuple[DType, ...]] = field(default_factory=dict)
    """All of them, before the pipeline or a filter narrows them."""


@dataclass(frozen=True, kw_only=True)
class Judgement:
    format: int = FORMAT
    verdict: Verdict
    scope: str
    rehearsal: bool = False
    totals: Totals
    backends: dict[str, BackendReport] = field(default_factory=dict)
    cells: list[CellReport] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    origin: Origin | None = None
    baseline: str | None = None
    """What it was compared with."""
    failures: dict[str, list[str]] = field(default_factory=dict)
    """By backend, every test that failed or fell back. With `tolerances`, it is here for later use as a baseline."""
    tolerances: dict[str, dict[str, str]] = field(default_factory=dict)
    """By cell for the catalog, and by `BACKEND TEST` for other tests."""
