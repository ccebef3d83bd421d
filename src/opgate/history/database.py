"""Opens the history file. Each use is one transaction, so a writer that is killed leaves the file as it was.

A file with a newer schema is refused. One with an older schema is read as it is, and converted by the next addition.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from opgate.model import UsageError
from opgate.model.secrets import redact

VERSION = 3
APPLICATION_ID = int.from_bytes(b"opgt", "big")
WAIT_SECONDS = 120
SCHEMA_1 = """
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
TO_SCHEMA_2 = """
-- A digest of the pipeline, the commit and the uncommitted changes.
ALTER TABLE runs ADD origin TEXT DEFAULT '';
ALTER TABLE backends ADD test_versions BLOB;
ALTER TABLE occurrences ADD error REAL;
-- The tests that passed on each card, as bits.
CREATE TABLE passes (run INTEGER, card TEXT, tests BLOB, PRIMARY KEY (run, card));
-- The session of another tool's test is now its suite.
ALTER TABLE tests ADD lacks_suite INTEGER DEFAULT 0;
UPDATE tests SET lacks_suite = 1 WHERE session = '';
-- Schema 1 kept the secrets in other tools' reports. A row that masking would make equal to another gets its number.
UPDATE OR IGNORE tests SET name = redact(name) WHERE name != redact(name);
UPDATE tests SET name = redact(name) || ' (' || number || ')' WHERE name != redact(name);
UPDATE OR IGNORE faults SET failure = redact(failure) WHERE failure != redact(failure);
UPDATE faults SET failure = redact(failure) || ' (' || number || ')' WHERE failure != redact(failure)
"""
TO_SCHEMA_3 = "ALTER TABLE states ADD accuracy REAL"
STEPS = (SCHEMA_1, TO_SCHEMA_2, TO_SCHEMA_3)
"""Each leads from the version of its position to the next. An empty file has version 0."""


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
            version = _version(database, path)
            if writing or version == VERSION:
                _migrate(database, version)
                yield database
                database.execute("COMMIT")
                if version == 1:
                    database.execute("VACUUM")  # or the free pages would keep what was masked
            else:  # a reader leaves the file as it is
                with closing(sqlite3.connect(":memory:", isolation_level=None)) as copy:
                    database.backup(copy)
                    _migrate(copy, version)
                    yield copy
    except sqlite3.Error as error:
        raise UsageError(f"the history {path} cannot be used ({error}); restore it, or name another file") from None


def _version(database: sqlite3.Connection, path: Path) -> int:
    [(application,)] = database.execute("PRAGMA application_id")
    [(version,)] = database.execute("PRAGMA user_version")
    [(tables,)] = database.execute("SELECT count(*) FROM sqlite_master")
    if not tables:
        return 0
    if application != APPLICATION_ID:
        raise UsageError(f"{path} is another program's database; name a file for opgate's history")
    if version > VERSION:
        raise UsageError(f"{path} has schema version {version} and this opgate reads up to {VERSION}; upgrade opgate")
    return int(version)


def _migrate(database: sqlite3.Connection, version: int) -> None:
    if version == VERSION:
        return
    database.create_function("redact", 1, redact)
    for step in STEPS[version:]:
        for statement in step.split(";\n"):
            database.execute(statement)
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    database.execute(f"PRAGMA user_version = {VERSION}")
