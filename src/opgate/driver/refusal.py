"""A run that is refused leaves no verdict: a later step of CI would take the last run's for this one's."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from opgate.junit.read import root_name
from opgate.junit.roots import GATED_ROOT
from opgate.model import UsageError
from opgate.results import files
from opgate.results.last_run import VERDICT
from opgate.results.lock import FolderLock


@contextmanager
def no_verdict_if_refused(out: Path, baseline: Path | None) -> Iterator[None]:
    """Remove the verdict in `out` after a usage error, unless it is the baseline or another run is writing there."""
    try:
        yield
    except UsageError:
        verdict = out.resolve() / files.GATE
        is_baseline = baseline is not None and baseline.resolve() in (verdict, verdict.parent)
        if verdict.exists() and not is_baseline:
            with suppress(UsageError, OSError):  # the first error is the one to report
                _remove_verdict(out)
        raise


def _remove_verdict(out: Path) -> None:
    with FolderLock(out) as lock:
        lock.take_all()
        for name in VERDICT:
            (out / name).unlink(missing_ok=True)
        if root_name(out / files.JUNIT) == GATED_ROOT:  # another tool's report may have this name
            (out / files.JUNIT).unlink()
