"""Opens the history file. Each use is one transaction, so a writer that is killed leaves the file as it was."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from opgate.model import UsageError

VERSION = 1
APPLICATION_ID = int.from_bytes(b"opgt", "big")
WAIT_SECONDS = 120
SCHEMA = """
CREATE TABLE runs (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, time TEXT, commit_id TEXT, verdict TEXT, scope TEXT
);
-- `passed` and `failed` have a bit for each test's number. A test that did both in one run is in both.
CREATE TABLE backends (
    run INTEGER, name TEXT, version TEXT, build TEXT, devices TEXT,
    claimed INTEGER, proven INTEGER, faulty INTEGER, coverage REAL, passed BLOB, failed BLOB,
    PRIMARY KEY (run, name)
);
CREATE TABLE cells (number INTEGER PRIMARY KEY, name TEXT UNIQUE);
CREATE TABLE states (cell INTEGER, run INTEGER, state TEXT, PRIMARY KEY (cell, run)) WITHOUT ROWID;
CREATE TABLE tests (number INTEGER PRIMARY KEY, session TEXT, name TEXT, UNIQUE (session, name));
CREATE TABLE faults (
    number INTEGER PRIMARY KEY, test INTEGER, backend TEXT, cell TEXT, failure TEXT,
    UNIQUE (test, backend, cell, failure)
);
CREATE TABLE occurrences (fault INTEGER, run INTEGER, card TEXT, PRIMARY KEY (fault, run, card)) WITHOUT ROWID;
CREATE TABLE rounds (test INTEGER, run INTEGER, passed INTEGER, failed INTEGER, PRIMARY KEY (test, run)) WITHOUT ROWID;
CREATE TABLE speeds (
    cell INTEGER, test TEXT, run INTEGER, ratio REAL, low REAL, high REAL, against TEXT,
    PRIMARY KEY (cell, test, run)
) WITHOUT ROWID
"""


@contextmanager
def opened(path: Path, writing: bool = False) -> Iterator[sqlite3.Connection]:
    """Provide a history within a transaction. A writer makes the file if need be, and waits for other writers."""
    if writing:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise UsageError(f"there is no history at {path}; start one with `opgate history add`, or correct --db")
    try:
        with closing(sqlite3.connect(path, timeout=WAIT_SECONDS, isolation_level=None)) as database:
            database.execute("BEGIN IMMEDIATE" if writing else "BEGIN")
            _require_schema(database, path)
            yield database
            database.execute("COMMIT" if writing else "ROLLBACK")
    except sqlite3.Error as error:
        raise UsageError(f"the history {path} cannot be used ({error}); restore it, or name another file") from None


def _require_schema(database: sqlite3.Connection, path: Path) -> None:
    [(application,)] = database.execute("PRAGMA application_id")
    [(version,)] = database.execute("PRAGMA user_version")
    [(tables,)] = database.execute("SELECT count(*) FROM sqlite_master")
    if not tables:
        for statement in SCHEMA.split(";\n"):
            database.execute(statement)
        database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        database.execute(f"PRAGMA user_version = {VERSION}")
    elif application != APPLICATION_ID:
        raise UsageError(f"{path} is another program's database; name a file for opgate's history")
    elif version > VERSION:
        raise UsageError(f"{path} has schema version {version} and this opgate reads up to {VERSION}; upgrade opgate")
