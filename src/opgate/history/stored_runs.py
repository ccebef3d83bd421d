"""Finds the judged runs in result folders and gate.json files, for `opgate history add`."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from opgate.gate.inputs import gather
from opgate.gate.outcomes import Outcomes
from opgate.gate.verdict import Judgement
from opgate.model import UsageError
from opgate.results import files


def stored_runs(path: Path) -> Iterator[tuple[Path, Judgement, str]]:
    """Yield each gate.json at or under a path, with its judgement and the time at which the file was written."""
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
        if judgement.signatures is None and any(file.parent.glob(f"**/{files.MANIFEST}")):
            judgement = _with_outcomes(judgement, file.parent)
        written = datetime.fromtimestamp(file.stat().st_mtime, timezone.utc)
        yield file, judgement, written.isoformat(timespec="milliseconds")


def _with_outcomes(judgement: Judgement, folder: Path) -> Judgement:
    """Return a judgement of format 1 with the tests that passed, which only its sessions' files hold."""
    outcomes = Outcomes()
    for session in gather([folder]).sessions:
        if session.manifest.spec.origin == judgement.origin:
            for result in session.results():
                outcomes.add(result, session.manifest.spec.session)
    passed = {session: tests.packed() for session, tests in outcomes.passed.items()}
    return replace(judgement, passed=passed, signatures=dict(outcomes.signatures))
