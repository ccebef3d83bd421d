"""What a session has done so far, one JSON line for each step, so that a killed run keeps what it finished."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec

from opgate.model import Cell, Result


class Collected(msgspec.Struct, tag="collected"):
    job: str
    tests: dict[str, Cell | None]


class Ran(msgspec.Struct, tag="ran"):
    """A later entry for the same test replaces it: a proof has been found, or a retry has passed."""

    job: str
    result: Result


class Ended(msgspec.Struct, tag="ended"):
    job: str
    seconds: float


Entry = Collected | Ran | Ended
_DECODER: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class Journal:
    def __init__(self, path: Path | None = None) -> None:
        """Open it with what the file holds. A line that a kill cut short counts for nothing."""
        self.collected: dict[str, dict[str, Cell | None]] = defaultdict(dict)
        self.by_job: dict[str, dict[str, Result]] = defaultdict(dict)
        self.ended: dict[str, float] = {}
        self.proven: dict[str, set[Cell]] = defaultdict(set)
        """By suite."""
        self.listener: Callable[[Entry], None] = lambda entry: None
        self._path, self._lock, self._closed = path, threading.Lock(), False
        for line in path.read_bytes().splitlines() if path and path.exists() else ():
            try:
                self._apply(_DECODER.decode(line))
            except ValueError:
                continue

    def add(self, entry: Entry) -> None:
        with self._lock:
            if self._closed:
                raise InterruptedError
            self._apply(entry)
            if self._path:
                with self._path.open("ab") as file:
                    file.write(b"\n" + msgspec.json.encode(entry))  # the newline ends any half line before it
            self.listener(entry)

    def close(self) -> None:
        """Take no more: a test that is killed because the run stops has no result."""
        with self._lock:
            self._closed = True

    def results(self) -> Iterator[Result]:
        return (result for job in sorted(self.by_job) for result in self.by_job[job].values())

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry, Collected):
            self.collected[entry.job] |= entry.tests
        elif isinstance(entry, Ran):
            self.by_job[entry.job][entry.result.test] = entry.result
            self.proven[entry.job.partition("::")[0]].update(entry.result.proves)
        else:
            self.ended[entry.job] = entry.seconds
