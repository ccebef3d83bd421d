"""Takes the last run's verdict out of a result folder, before a new run has anything to put in its place."""

from collections.abc import Iterable
from pathlib import Path

from opgate.results import files

VERDICT = (files.GATE, files.SUMMARY, files.PAGE, *files.CI_JUNIT)


class LastRun:
    """What an earlier run left. It is set aside and not deleted, until the new run is known to be well asked for."""

    def __init__(self, out: Path) -> None:
        self._out = out
        self._moved: list[str] = []
        self._marks: list[Path] = []

    def set_aside(self, sessions: Iterable[Path], with_plan: bool) -> None:
        """Hide the verdict, and mark the sessions in these folders so that no gate counts them."""
        for name in (*VERDICT, files.JUNIT, files.PLAN) if with_plan else (*VERDICT, files.JUNIT):
            try:
                (self._out / name).replace(self._hidden(name))
            except FileNotFoundError:
                self._hidden(name).unlink(missing_ok=True)  # a killed run may have left it
            else:
                self._moved.append(name)
        for folder in sessions:
            mark = folder / files.SUPERSEDED
            if (folder / files.MANIFEST).exists() and not mark.exists():
                mark.touch()
                self._marks.append(mark)

    def restore(self) -> None:
        """Put everything back, because the new run will not take place."""
        for name in self._moved:
            self._hidden(name).replace(self._out / name)
        self._unmark()

    def discard(self) -> None:
        """Delete the verdict. The sessions that the new run has not taken over count again."""
        for name in self._moved:
            self._hidden(name).unlink(missing_ok=True)
        self._unmark()

    def _unmark(self) -> None:
        for mark in self._marks:
            mark.unlink(missing_ok=True)

    def _hidden(self, name: str) -> Path:
        return self._out / f".{name}.old"
