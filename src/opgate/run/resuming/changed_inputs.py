"""Says why the results of an earlier run may no longer hold."""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from opgate.model.access import ABSENT, Access, AccessKind, file_state
from opgate.results.manifest import Fingerprint, Manifest

SHOWN_VARIABLES = 5
HEAD_BYTES = 64 << 10
_VERDICT = re.compile(rb"^(PASS|FAIL|INCOMPLETE) \(|^opgate: ", re.MULTILINE)


def changed_plan(previous: Manifest, planned: Manifest, outputs: Collection[str]) -> str | None:
    """Return what differs between two plans of a session, or None. Tests or opgate itself wrote the `outputs`."""
    before = previous.fingerprint
    now = planned.fingerprint
    if _work(previous) != _work(planned):
        return "the source, the build, the devices, the seed or the selection have changed"
    if before is None or now is None or not before.variables:
        return "its results do not say what decided them"
    if before.settings != now.settings:
        return _changed_settings(before, now)
    if before.code != now.code:
        return "its tests, its programs or the installed packages have changed"
    for path in sorted(before.data.keys() | now.data.keys()):
        if before.data.get(path) == now.data.get(path) or os.path.realpath(path) in outputs:
            continue
        if not _is_report(Path(path), planned.spec.session, is_new=path not in before.data):
            return f"{path} has changed" if path in before.data else f"{path} is new"
    return None


def changed_read(accesses: Iterable[Access], outputs: Collection[str], last_ran: int) -> str | None:
    """Return which file or folder is no longer as a job read it, or None."""
    for access in accesses:
        if access.kind is not AccessKind.READ:
            continue
        state, changed = file_state(access.path)
        was_temporary = access.is_new and state == ABSENT
        if state == access.state or was_temporary:
            continue
        if changed > last_ran or os.path.realpath(access.path) not in outputs:
            return f"{os.path.normpath(access.path)} has changed"
    return None


def _changed_settings(before: Fingerprint, now: Fingerprint) -> str:
    names = sorted({name for name, _ in before.variables.items() ^ now.variables.items()})
    if names:
        return f"these variables have changed: {', '.join(names[:SHOWN_VARIABLES])}"
    return "`gate.evidence`, a `run: false` waiver or a variable has changed"


def _is_report(path: Path, session: str, is_new: bool) -> bool:
    """Return whether a file is a command's JUnit report, or a new copy of opgate's output where opgate starts."""
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_BYTES)
    except OSError:
        return False
    if path.suffix == ".xml" and b"<testsuite" in head:
        return True
    return is_new and path.parent == Path.cwd().resolve() and (session.encode() in head or bool(_VERDICT.search(head)))


def _work(manifest: Manifest) -> object:
    """Return all of a plan that must be equal for one run to go on with the results of another."""
    spec = manifest.spec
    platform = manifest.platform
    jobs = [replace(job, tests={}) if job.open else job for job in manifest.jobs]
    devices = {(device.model, device.arch, device.dtypes) for device in platform.devices}
    return spec.origin, spec.selection, spec.shard, spec.seed, replace(platform, devices=()), devices, jobs
