"""Progress on stderr: one live line on a terminal, plain lines elsewhere."""

import shutil
import sys
import time
from collections.abc import Callable

from opgate.junit.counting import Totals
from opgate.model import Outcome, Result
from opgate.report.text import counts, is_live, say
from opgate.results.journal import Entry, ResultRecorded, TestsCollected
from opgate.results.manifest import Manifest

PLAIN_SECONDS = 15
LIVE_SECONDS = 0.1
BAR = 20
CLEAR_LINE = "\r\x1b[K"


class ProgressLine:
    """Shows how far one session has come, for as long as its `with` block lasts."""

    def __init__(self, manifest: Manifest) -> None:
        self._session = manifest.spec.folder
        self._planned = sum(len(job.tests) for job in manifest.jobs)
        self._collected: set[str] = set()
        self._totals = Totals()
        self._outcomes: dict[str, Outcome] = {}
        self._live = is_live(sys.stderr)
        self._started = time.monotonic()
        self._last_shown = self._started

    def __enter__(self) -> Callable[[Entry], None]:
        return self._add

    def __exit__(self, *_: object) -> None:
        if self._live:
            print(CLEAR_LINE, end="", file=sys.stderr)
        if self._totals.tests:
            say(f"{self._session}: {counts(self._totals)} in {time.monotonic() - self._started:.1f} s")

    def _add(self, entry: Entry) -> None:
        if isinstance(entry, TestsCollected):
            self._collected.update(entry.tests)
        elif isinstance(entry, ResultRecorded):
            self._count(entry.result)
            interval = LIVE_SECONDS if self._live else PLAIN_SECONDS
            if time.monotonic() - self._last_shown >= interval:
                self._show()

    def _count(self, result: Result) -> None:
        if result.test in self._outcomes:  # a retry or a proof replaces the result
            self._totals.add(self._outcomes[result.test], -1)
        self._outcomes[result.test] = result.outcome
        self._totals.add(result.outcome)

    def _show(self) -> None:
        self._last_shown = time.monotonic()
        done = self._totals.tests
        planned = max(self._planned + len(self._collected), done)
        if not self._live:
            say(f"{self._session}: {done} of {planned} tests, {counts(self._totals)}")
            return
        bar = ("#" * (BAR * done // planned)).ljust(BAR, "-")
        text = f"{self._session} [{bar}] {done}/{planned}  {counts(self._totals)}"
        width = shutil.get_terminal_size().columns - 1
        print(CLEAR_LINE + text[:width], end="", file=sys.stderr, flush=True)
