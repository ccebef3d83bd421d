"""Finds the judged runs in result folders and gate.json files, for `opgate history add`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from opgate.gate.inputs import gather
from opgate.gate.outcomes import Outcomes
from opgate.gate.verdict import Judgement
from opgate.history.reports import time_written
from opgate.junit.session import SessionFolder
from opgate.model import UsageError
from opgate.results import files


class StoredRun(NamedTuple):
    """A gate.json, and when it was written."""

    file: Path
    judgement: Judgement
    written: str
    checksums: str
    """In format 1, those of its sessions' JUnit files."""


def stored_runs(path: Path) -> Iterator[StoredRun]:
    """Yield each gate.json at or under a path."""
    if not path.exists():
        raise UsageError(f"there is nothing at {path}; name a result folder or a gate.json")
    found = [path]
    if path.is_dir():
        own = path / files.GATE
        found = [own] if own.exists() else sorted(path.rglob(files.GATE))
    if not found:
        raise UsageError(f"{path} holds no {files.GATE}; judge it first, with `opgate gate {path}`")
    for file in found:
        judgement = files.read_json(file, Judgement)
        if judgement.rehearsal:
            raise UsageError(f"{file} is of a rehearsal, which proves no cell; leave it out")
        sessions = []
        if judgement.signatures is None and any(file.parent.glob(f"**/{files.MANIFEST}")):
            found_sessions = gather([file.parent]).sessions
            sessions = [session for session in found_sessions if session.manifest.spec.origin == judgement.origin]
            judgement = _with_outcomes(judgement, sessions)
        checksums = "".join(session.manifest.progress.junit_sha256 or "" for session in sessions)
        yield StoredRun(file, judgement, time_written(file), checksums)


def _with_outcomes(judgement: Judgement, sessions: list[SessionFolder]) -> Judgement:
    """Return a judgement of format 1 with the tests that passed, which only its sessions' files hold."""
    outcomes = Outcomes()
    for session in sessions:
        for result in session.results():
            outcomes.add(result, session.manifest.spec.session)
    passed = {session: tests.packed() for session, tests in outcomes.passed.items()}
    return replace(judgement, passed=passed, signatures=dict(outcomes.signatures))
