"""Keeps what an earlier run left in a result folder from passing for the results of a new one."""

from collections.abc import Iterable
from pathlib import Path

from opgate.results import files

VERDICT = (files.GATE, files.SUMMARY, files.PAGE, *files.CI_JUNIT)


class LastRun:
    """What an earlier run left. It is set aside and not deleted, so that a refused run loses nothing."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._hidden: list[Path] = []
        self._marks: list[Path] = []

    def hide(self, names: Iterable[str]) -> None:
        """Rename each of these files to `.NAME.old`, which no later step of CI publishes."""
        for name in names:
            if (self._out / name).exists():
                self._hidden.append((self._out / name).replace(self._out / f".{name}.old"))

    def supersede(self, sessions: Iterable[Path]) -> None:
        """Mark the sessions in these folders, so that no gate counts them until they have run again."""
        for folder in sessions:
            mark = folder / files.SUPERSEDED
            if (folder / files.MANIFEST).exists() and not mark.exists():
                mark.touch()
                self._marks.append(mark)

    def unmark(self) -> None:
        """Let the sessions that the new run has not taken over count again."""
        for mark in self._marks:
            mark.unlink(missing_ok=True)

    def discard(self) -> None:
        """Delete what was hidden."""
        for path in self._hidden:
            path.unlink(missing_ok=True)


def session_folders(out: Path) -> list[Path]:
    """Return the folders of all the sessions in a result folder."""
    return [path.parent for path in out.glob(f"*/{files.MANIFEST}")]
