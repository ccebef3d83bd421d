"""What the last run left in a session's folder, for --resume and --last-failed."""

from dataclasses import replace
from pathlib import Path

from opgate.junit.session import SessionFolder
from opgate.results import files
from opgate.results.manifest import Manifest, SessionStatus


def failed_tests(folder: Path) -> tuple[str, ...]:
    """Return the `--test` patterns of the tests that failed or fell back last time."""
    previous = _open(folder)
    if previous is None:
        return ()
    return tuple(previous.manifest.pattern(result.test) for result in previous.results() if result.fault)


def resumable(folder: Path, planned: Manifest) -> Manifest | None:
    """Return the manifest that a resumed run goes on from, or None if the folder holds other work.

    The manifest is a finished one if nothing is left to do.
    """
    previous = _open(folder)
    if previous is None or planned.progress.status is not SessionStatus.STARTED:
        return None
    if _work(previous.manifest) != _work(planned):
        return None
    progress = previous.manifest.progress
    if progress.status is SessionStatus.STARTED or progress.unfinished:
        return planned
    return previous.manifest if previous.junit else None


def _open(folder: Path) -> SessionFolder | None:
    try:
        return SessionFolder(folder, Manifest.read(folder))
    except files.DamagedError:
        return None


def _work(manifest: Manifest) -> object:
    """Return all that must be equal for one run to go on with the results of another."""
    spec = manifest.spec
    jobs = [replace(job, tests={}) if job.open else job for job in manifest.jobs]
    arches = {device.arch for device in manifest.platform.devices}
    return spec.origin, spec.selection, spec.shard, manifest.platform.build, arches, jobs
