"""A command that is refused leaves no verdict: a later step of CI would take the last one for this command's."""

import shutil
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from opgate.junit.parse import root_name
from opgate.junit.roots import GATED_ROOT, MERGED_ROOT
from opgate.model import UsageError
from opgate.results import files
from opgate.results.last_run import VERDICT, LastRun, session_folders
from opgate.results.lock import FolderLock


def hide_verdict(out: Path, baseline: Path | None = None) -> LastRun:
    """Hide the verdict in a folder whose lock is held. A gate.json that was named as the baseline stays."""
    names = list(VERDICT)
    if baseline and baseline.resolve() in (out.resolve(), out.resolve() / files.GATE):
        names.remove(files.GATE)
    if root_name(out / files.JUNIT) == GATED_ROOT:  # another tool's report may have this name
        names.append(files.JUNIT)
    last_run = LastRun(out)
    last_run.hide(names)
    return last_run


def withdraw(out: Path, baseline: Path | None, with_results: bool) -> None:
    """Hide the verdict in `out`, unless another run is writing there. After a refused run, no result counts either."""
    holds_a_run = any((out / name).exists() for name in (files.LOCK, files.GATE, files.PLAN)) or session_folders(out)
    if not holds_a_run:
        return
    with suppress(UsageError, OSError), FolderLock(out) as lock:  # the first error is the one to report
        lock.take_all()
        if (out / files.GATE).exists():  # without it, a summary.md or a report.html is another tool's
            hide_verdict(out, baseline)
        if with_results:
            LastRun(out).supersede(session_folders(out))
            (out / files.SUPERSEDED).touch()


def withdraw_merged(output: Path) -> None:
    """Hide the file that an earlier `opgate merge` wrote."""
    if output.is_file() and root_name(output) == MERGED_ROOT:
        with suppress(OSError):
            LastRun(output.parent).hide([output.name])


class SpareCopy(ExitStack):
    """A copy of some sessions' results, for a run that learns only at its end that its filter matches nothing."""

    def __init__(self) -> None:
        super().__init__()
        self._copies: dict[Path, Path] = {}

    def keep(self, sessions: Iterable[Path]) -> None:
        """Copy the results in these folders."""
        for folder in sessions:
            if folder not in self._copies and (folder / files.MANIFEST).exists():
                copy = Path(self.enter_context(TemporaryDirectory()), folder.name)
                self._copies[folder] = shutil.copytree(folder, copy)

    def restore(self) -> None:
        """Put the results back in the place of the new ones."""
        for folder, copy in self._copies.items():
            files.clear_session(folder)
            shutil.copytree(copy, folder, dirs_exist_ok=True)
