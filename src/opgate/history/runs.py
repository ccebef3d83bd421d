"""The runs of a history, and what became of one cell in them."""

import sqlite3
from dataclasses import dataclass, field

from opgate.gate.verdict import State
from opgate.model import Cell, UsageError, unknown

FAULTY = (State.FAILED, State.FALLBACK)
SILENT = (State.NOT_RUN, State.HELD_UP, State.UNSUPPORTED, State.UNTESTED)
"""These neither end a fault nor prolong it."""


@dataclass(frozen=True)
class BackendRun:
    """One backend in one run."""

    version: str
    build: str
    devices: str
    claimed: int | None
    proven: int
    faulty: int
    coverage: float | None


@dataclass(frozen=True)
class Run:
    """One run."""

    id: str
    time: str
    commit: str
    verdict: str
    scope: str
    backends: dict[str, BackendRun] = field(default_factory=dict)


@dataclass(frozen=True)
class CellState:
    """A cell's state in one run."""

    run: str
    state: str
    time: str
    commit: str
    version: str
    build: str
    accuracy: float | None


@dataclass(frozen=True)
class Ratio:
    """A kernel's time in one run, as a multiple of another build's."""

    run: str
    test: str
    ratio: float
    low: float
    high: float
    against: str


@dataclass(frozen=True)
class CellHistory:
    """What became of one cell, oldest first."""

    states: list[CellState]
    first_bad: str | None
    """The run since which the cell has failed or fallen back, if it still does."""
    last_good: str | None
    """The last run in which tests entered it and passed."""
    speed: list[Ratio]


def runs_of(database: sqlite3.Connection) -> dict[int, Run]:
    """Return the runs by their numbers, oldest first."""
    query = "SELECT number, id, time, commit_id, verdict, scope FROM runs ORDER BY time, number"
    runs = {number: Run(*row) for number, *row in database.execute(query)}
    query = "SELECT run, name, version, build, devices, claimed, proven, faulty, coverage FROM backends"
    for number, name, *row in database.execute(query):
        if name:
            runs[number].backends[name] = BackendRun(*row)
    return runs


def history_of(database: sqlite3.Connection, cell: Cell) -> CellHistory:
    """Return a cell's states and speed ratios."""
    number, cell = _find(database, cell)
    runs = runs_of(database)
    rows = database.execute("SELECT run, state, accuracy FROM states WHERE cell = ?", (number,))
    by_run = {run_number: (state, accuracy) for run_number, state, accuracy in rows}
    states = []
    first_bad = None
    last_good = None
    for run_number, run in runs.items():
        state, accuracy = by_run.get(run_number, (None, None))
        if state is None:
            continue
        backend = run.backends[cell.backend]
        states.append(CellState(run.id, state, run.time, run.commit, backend.version, backend.build, accuracy))
        if state in FAULTY:
            first_bad = first_bad or run.id
        elif state not in SILENT:
            first_bad = None
            last_good = run.id
    query = """
        SELECT id, test, ratio, low, high, against FROM speeds JOIN runs ON run = number
        WHERE cell = ? ORDER BY time, number
    """
    return CellHistory(states, first_bad, last_good, [Ratio(*row) for row in database.execute(query, (number,))])


def _find(database: sqlite3.Connection, cell: Cell) -> tuple[int, Cell]:
    for number, name in database.execute("SELECT number, name FROM cells WHERE name = ? COLLATE NOCASE", (str(cell),)):
        return number, Cell.parse(name)
    names = [name for (name,) in database.execute("SELECT name FROM cells")]
    raise UsageError(f"no run of the history has it: {unknown('cell', str(cell), names)}")
