"""What a session has done so far, one JSON line for each step, so that a killed run keeps what it finished."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import msgspec

from opgate.model import Cell, Outcome, Result
from opgate.model.proof import Corruption, Output, Proof
from opgate.results.files import naming_errors
from opgate.results.properties import from_properties


class TestsCollected(msgspec.Struct, tag="collected"):
    """An open job has found these tests."""

    job: str
    tests: dict[str, Cell | None]


class ResultRecorded(msgspec.Struct, tag="result"):
    """A test has a result. A later entry for the same test replaces this: a proof was found, or a retry has run."""

    job: str
    result: Result


class JobEnded(msgspec.Struct, tag="ended"):
    """A job has reached its end."""

    job: str
    seconds: float


Entry = TestsCollected | ResultRecorded | JobEnded


class _Format1Result(msgspec.Struct):
    test: str
    outcome: Outcome
    seconds: float
    message: str
    detail: str
    aim: Cell | None
    entered: tuple[Cell, ...] | None
    proves: tuple[Cell, ...]
    notes: dict[str, str]
    output: str
    properties: tuple[tuple[str, str], ...]


class _Format1Entry(msgspec.Struct, tag="ran"):
    job: str
    result: _Format1Result

    def migrated(self) -> ResultRecorded:
        old = self.result
        result = from_properties(old.test, old.outcome, old.message, old.detail, old.notes)
        evidence = replace(result.evidence, entered=old.entered, proves=old.proves)
        result = replace(
            result, seconds=old.seconds, aim=old.aim, evidence=evidence, output=old.output, properties=old.properties
        )
        return ResultRecorded(self.job, result)


class Journal:
    """The state of one session. Entries are appended to the file at `path`, if there is one."""

    def __init__(self, path: Path | None = None) -> None:
        self.collected: dict[str, dict[str, Cell | None]] = defaultdict(dict)
        self.by_job: dict[str, dict[str, Result]] = defaultdict(dict)
        self.ended: dict[str, float] = {}
        self.proofs: dict[str, dict[Cell, Proof]] = defaultdict(lambda: defaultdict(Proof))
        """By suite, what the tests have shown together."""
        self.listener: Callable[[Entry], None] = lambda entry: None
        self.stop = threading.Event()
        """Set when the run wants no further tests."""
        self._failed: set[str] = set()
        """The tests that failed in some round or on some try. They prove nothing."""
        self._noticing: set[str] = set()
        self._path = path
        self._lock = threading.Lock()
        self._closed = False
        if path and path.exists():
            self._load(path)

    def add(self, entry: Entry) -> None:
        """Take an entry, write it to the file, and tell the listener."""
        with self._lock:
            if self._closed:
                raise InterruptedError
            self._apply(entry)
            if self._path:
                with naming_errors(self._path), self._path.open("ab") as file:
                    file.write(b"\n" + msgspec.json.encode(entry))  # the newline ends any half line before it
            self.listener(entry)

    def close(self) -> None:
        """Take no more entries: a test that is killed because the run stops has no result."""
        with self._lock:
            self._closed = True

    def results(self) -> Iterator[Result]:
        """Yield the latest result of each test, job by job."""
        for job in sorted(self.by_job):
            yield from self.by_job[job].values()

    def _load(self, path: Path) -> None:
        decoder: msgspec.json.Decoder[Entry | _Format1Entry] = msgspec.json.Decoder(Entry | _Format1Entry)
        for line in path.read_bytes().splitlines():
            try:
                entry = decoder.decode(line)
            except ValueError:
                continue  # a kill cut the line short
            self._apply(entry.migrated() if isinstance(entry, _Format1Entry) else entry)

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry, TestsCollected):
            self.collected[entry.job] |= entry.tests
        elif isinstance(entry, ResultRecorded):
            self._apply_result(entry.job, entry.result)
        else:
            self.ended[entry.job] = entry.seconds

    def _apply_result(self, job: str, result: Result) -> None:
        suite = job.partition("::")[0]
        earlier = self.by_job[job].get(result.test)
        self.by_job[job][result.test] = result
        is_first_failure = (result.failed or result.evidence.flaky) and result.name not in self._failed
        if is_first_failure:
            self._failed.add(result.name)
        loses_notice = earlier is not None and not _noticed(earlier) <= _noticed(result)
        if not loses_notice and not (is_first_failure and result.name in self._noticing):
            self._add_trials(self.proofs[suite], result)
            return
        # What the test had shown counts no more, so other tests must be asked for it.
        proofs: dict[Cell, Proof] = defaultdict(Proof)
        for other_job, results in self.by_job.items():
            for other in results.values() if other_job.partition("::")[0] == suite else ():
                self._add_trials(proofs, other)
        self.proofs[suite] = proofs

    def _add_trials(self, proofs: dict[Cell, Proof], result: Result) -> None:
        if result.name in self._failed:
            return
        for trial in result.evidence.trials:
            proofs[trial.cell].add(trial)
            if trial.noticed:
                self._noticing.add(result.name)


def _noticed(result: Result) -> set[tuple[Cell, Output, Corruption]]:
    trials = result.evidence.trials
    return {(trial.cell, trial.output, corruption) for trial in trials for corruption in trial.noticed}
