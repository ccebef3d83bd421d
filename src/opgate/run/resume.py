"""What the last run left in a session's folder, for --resume and --last-failed."""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from opgate.junit.session import SessionFolder
from opgate.results import files
from opgate.results.journal import Journal, ResultRecorded
from opgate.results.manifest import Fingerprint, Manifest, SessionStatus

_OWN_TIME = re.compile(r"[\d-]{10}T[\d:]{8}\.\d{3}\+00:00")
"""A command's results have the times of its report, in whatever form."""

log = logging.getLogger(__name__)


def failed_tests(folder: Path) -> tuple[str, ...]:
    """Return the `--test` patterns of the tests that failed or fell back last time."""
    previous = _open(folder)
    if previous is None:
        return ()
    return tuple(previous.manifest.pattern(result.test) for result in previous.results() if result.fault)


def last_seed(folder: Path) -> int | None:
    """Return the seed of the last run, if it had one."""
    previous = _open(folder)
    return previous.manifest.spec.seed if previous else None


def failures_in_open_jobs(folder: Path) -> list[ResultRecorded]:
    """Return last time's failures of the tests whose ids are known only once their job runs, and so may change."""
    previous = _open(folder)
    if previous is None:
        return []
    collected = Journal(folder / files.JOURNAL).collected  # an interrupted session's manifest lacks these
    job_ids: dict[str, str] = {}
    for job in previous.manifest.jobs:
        if job.open:
            job_ids.update(dict.fromkeys(job.tests | collected[job.id], job.id))
            job_ids.pop(job.stand_in + job.suffix, None)  # a whole job that is mended has no result of its own
    failures = [result for result in previous.results() if result.fault and result.test in job_ids]
    return [ResultRecorded(job_ids[result.test], result) for result in failures]


def resumable(folder: Path, planned: Manifest) -> Manifest | None:
    """Return the manifest that a resumed run goes on from, or None if the folder holds other work.

    The manifest is a finished one if nothing is left to do.
    """
    if planned.progress.status is not SessionStatus.STARTED:
        return None
    previous = _open(folder)
    difference = _difference(previous, planned) if previous else "there are no results"
    if previous is None or difference:
        log.info("%s runs from its start, because %s", planned.spec.session, difference)
        return None
    progress = previous.manifest.progress
    if progress.status is SessionStatus.STARTED or progress.unfinished:
        return planned
    return previous.manifest if previous.junit else None


def last_repeat(folder: Path) -> int:
    """Return the --repeat of the run whose results are in a session's folder."""
    previous = _open(folder)
    return previous.manifest.spec.repeat if previous else 1


def _open(folder: Path) -> SessionFolder | None:
    try:
        return SessionFolder(folder, Manifest.read(folder))
    except files.DamagedError:
        return None


def _difference(previous: SessionFolder, planned: Manifest) -> str | None:
    """Return why an earlier run's results may no longer hold, or None if all that decided them is unchanged."""
    before = previous.manifest.fingerprint
    now = planned.fingerprint
    if _work(previous.manifest) != _work(planned):
        return "the source, the build, the devices, the seed or the selection have changed"
    if before is None or now is None:
        return "its results do not say what decided them"
    if before.settings != now.settings:
        return "`gate.evidence`, a `run: false` waiver or the framework's environment variables have changed"
    if before.code != now.code:
        return "its tests, its programs or the installed packages have changed"

    # What changed while the session ran is taken for the tests' own output.
    times = [previous.manifest.progress.finished or previous.manifest.progress.started]
    times += [
        result.time for result in Journal(previous.path / files.JOURNAL).results() if _OWN_TIME.fullmatch(result.time)
    ]
    last_ran = datetime.fromisoformat(max(times)).timestamp()
    for path, stamp in before.data.items():
        if path not in now.data or (now.data[path] != stamp and now.data[path][1] / 1e9 > last_ran):
            return f"{path} has changed"
    is_finished = previous.manifest.progress.status is not SessionStatus.STARTED
    for path in _added(before, now, is_finished):
        if now.data[path][1] / 1e9 > last_ran:
            return f"{path} is new"
    return None


def _added(before: Fingerprint, now: Fingerprint, is_finished: bool) -> Iterator[str]:
    """Yield the new data files that tests may read, as one does that takes its cases from a folder."""
    started_in = Path.cwd().resolve()  # logs and copies of the verdict are left here
    known_kinds = {(path.parent, path.suffix) for path in map(Path, before.data)}
    for name in sorted(now.data.keys() - before.data.keys()):
        path = Path(name)
        # A test that was interrupted may have written files after the last result.
        may_be_input = is_finished or (path.parent, path.suffix) in known_kinds
        if may_be_input and path.parent != started_in:
            yield name


def _work(manifest: Manifest) -> object:
    """Return all of a plan that must be equal for one run to go on with the results of another."""
    spec = manifest.spec
    platform = manifest.platform
    jobs = [replace(job, tests={}) if job.open else job for job in manifest.jobs]
    devices = {(device.model, device.arch, device.dtypes) for device in platform.devices}
    return spec.origin, spec.selection, spec.shard, spec.seed, replace(platform, devices=()), devices, jobs
