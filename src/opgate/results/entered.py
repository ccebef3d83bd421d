"""Which kernels each test of a session entered, packed small enough for gate.json to serve as a baseline."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from opgate.model import Cell, Outcome, Result, UsageError
from opgate.model.blame import helpers_on_cpu
from opgate.model.failure import FailureKind
from opgate.results.packed import MAX_UNPACKED, PackedIds

UNFINISHED = (FailureKind.CRASH, FailureKind.TIMEOUT)


@dataclass(frozen=True)
class TestFile:
    """A file of tests as it was when they ran."""

    digest: str
    is_whole: bool
    """All of its tests have a result."""


@dataclass(frozen=True)
class EnteredKernels:
    """The kernels of one session's tests."""

    kernels: list[str] = field(default_factory=list)
    """Each set of kernels that some test entered or aimed at, with spaces between. The first stands for unknown."""
    tests: bytes = b""
    """In zlib, `POSITION ID` for each test, with NULs between. The position is one in `kernels`."""
    files: dict[str, TestFile] = field(default_factory=dict)
    """By job."""
    passed_on: dict[str, bytes] = field(default_factory=dict)
    """By card, the tests that passed on it, packed as in the judgement's `passed`."""

    def by_test(self) -> Iterator[tuple[str, frozenset[Cell] | None]]:
        """Yield each test with its kernels, or with None if they are not known."""
        try:
            sets = [None, *(frozenset(map(Cell.parse, text.split())) for text in self.kernels[1:])]
            for entry in zlib.decompressobj().decompress(self.tests, MAX_UNPACKED).decode().split("\0")[:-1]:
                position, _, test = entry.partition(" ")
                yield test, sets[int(position)]
        except (zlib.error, ValueError, IndexError):
            raise UsageError("the baseline's `entered` is damaged; give --baseline another run's gate.json") from None


class EnteredWriter:
    """Packs results as they come."""

    def __init__(self) -> None:
        self._positions: dict[tuple[Cell | None, ...], int] = {(): 0}
        self._tests = PackedIds()
        self._passed_on: dict[str, PackedIds] = defaultdict(PackedIds)

    def add(self, result: Result) -> None:
        """Take a result. The test's kernels are known only if it ran to an end under a witness."""
        evidence = result.evidence
        has_ended = result.failure is None or result.failure.kind not in UNFINISHED
        key: tuple[Cell | None, ...] = ()
        if evidence.entered is not None and has_ended and not evidence.ran_process:
            key = (result.aim, *evidence.entered, *evidence.shared, *evidence.on_cpu, *evidence.composite)
            if evidence.helpers_on_cpu or evidence.culprits or evidence.suspects:
                key += (*(caller for caller, _ in helpers_on_cpu(evidence)), *evidence.culprits, *evidence.suspects)
        position = self._positions.setdefault(key, len(self._positions))
        self._tests.add(f"{position} {result.test}")
        if result.card and result.outcome is Outcome.PASSED and not result.fault:
            self._passed_on[result.card].add(result.name)

    def finished(self, files: dict[str, TestFile]) -> EnteredKernels:
        """Return all that was added."""
        kernels = [" ".join(dict.fromkeys(str(cell) for cell in key if cell)) for key in self._positions]
        passed_on = {card: tests.packed() for card, tests in self._passed_on.items()}
        return EnteredKernels(kernels, self._tests.packed(), files, passed_on)
