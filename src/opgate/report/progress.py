"""Progress on stderr: one live line on a terminal, plain lines elsewhere."""

import shutil
import sys
import time

from opgate.junit.counting import Totals
from opgate.model import Outcome
from opgate.report.text import Printer, is_live
from opgate.results.journal import Collected, Entry, Ran

PLAIN_SECONDS = 15
LIVE_SECONDS = 0.1
BAR = 20


def say(text: str) -> None:
    Printer(sys.stderr).line(text)


def counts(totals: Totals) -> str:
    figures = {"failed": totals.failed, "errors": totals.errors, "skipped": totals.skipped}
    return ", ".join([f"{totals.passed} passed", *(f"{count} {word}" for word, count in figures.items() if count)])


class ProgressLine:
    def __init__(self, session: str, planned: int) -> None:
        self._session, self._planned = session, planned
        self._totals = Totals()
        self._outcomes: dict[str, Outcome] = {}
        self._collected: set[str] = set()
        self._live = is_live(sys.stderr)
        self._started = self._shown = time.monotonic()

    def __enter__(self) -> "ProgressLine":
        return self

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Collected):
            self._collected.update(entry.tests)
        if not isinstance(entry, Ran):
            return
        if earlier := self._outcomes.get(entry.result.test):
            self._totals.add(earlier, -1)
        self._outcomes[entry.result.test] = entry.result.outcome
        self._totals.add(entry.result.outcome)
        if time.monotonic() - self._shown < (LIVE_SECONDS if self._live else PLAIN_SECONDS):
            return
        self._shown = time.monotonic()
        done, planned = self._totals.tests, max(self._planned + len(self._collected), self._totals.tests)
        if self._live:
            bar = ("#" * (BAR * done // planned)).ljust(BAR, "-")
            text = f"{self._session} [{bar}] {done}/{planned}  {counts(self._totals)}"
            print(f"\r\x1b[K{text[: shutil.get_terminal_size().columns - 1]}", end="", file=sys.stderr, flush=True)
        else:
            say(f"{self._session}: {done} of {planned} tests, {counts(self._totals)}")

    def __exit__(self, *_: object) -> None:
        if self._live:
            print("\r\x1b[K", end="", file=sys.stderr)
        if self._totals.tests:
            say(f"{self._session}: {counts(self._totals)} in {time.monotonic() - self._started:.1f} s")
