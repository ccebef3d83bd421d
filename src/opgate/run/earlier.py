"""What the last run left in a session's folder, for --resume and --last-failed."""

from dataclasses import replace
from pathlib import Path

from opgate.gate.inputs import SessionFolder
from opgate.results import files
from opgate.results.manifest import Manifest, Progress


def _open(folder: Path) -> SessionFolder | None:
    try:
        return SessionFolder(folder, files.read_json(folder / files.MANIFEST, Manifest))
    except files.DamagedError:
        return None


def failed_tests(folder: Path) -> tuple[str, ...]:
    """As patterns. Where a whole file or command failed, all of its tests are meant."""
    if (earlier := _open(folder)) is None:
        return ()
    return tuple(earlier.manifest.pattern(each.test) for each in earlier.results() if each.failed or each.fell_back)


def _work(manifest: Manifest) -> object:
    jobs = [replace(job, tests={}) if job.open else job for job in manifest.jobs]
    return (
        manifest.origin,
        manifest.build,
        manifest.selection,
        manifest.shard,
        jobs,
        {device.arch for device in manifest.devices},
    )


def resumable(folder: Path, planned: Manifest) -> Manifest | None:
    """The manifest to go on from: a finished one if nothing is left to do. None if the folder holds other work."""
    earlier = _open(folder)
    if earlier is None or planned.status is not Progress.STARTED or _work(earlier.manifest) != _work(planned):
        return None
    if earlier.manifest.status is Progress.STARTED or earlier.manifest.unfinished:
        return planned
    return earlier.manifest if earlier.junit else None
