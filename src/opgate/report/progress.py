"""A run's progress on stderr: one live bar on a terminal, and plain lines elsewhere."""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from opgate.junit.counting import Totals
from opgate.model import Outcome
from opgate.report.text import CLEAR_LINE, counts, is_live, say
from opgate.results.journal import Entry, ResultRecorded, TestsCollected
from opgate.results.manifest import Manifest

FIRST_PLAIN_SECONDS = 30
LONGEST_SILENCE = 300
"""The pause between plain lines doubles up to this. CI services end a job that is silent for too long."""
LIVE_SECONDS = 0.1
BAR = 24


class RunProgress:
    """Counts the tests of all of a run's sessions, which may run at the same time."""

    def __init__(self, with_totals: bool = True) -> None:
        """`with_totals` prints a line as each session ends."""
        self._with_totals = with_totals
        self._planned = 0
        self._done = 0
        self._is_live = is_live(sys.stderr)
        self._pause = LIVE_SECONDS if self._is_live else FIRST_PLAIN_SECONDS
        self._last_shown = time.monotonic()
        self._lock = threading.Lock()

    def expect(self, manifest: Manifest) -> None:
        """Add a planned session's tests to the total."""
        self._planned += sum(len(job.tests) for job in manifest.jobs)

    @contextmanager
    def session(self, manifest: Manifest) -> Iterator[Callable[[Entry], None]]:
        """Provide a function that takes a session's journal entries, and print the session's line at the end."""
        name = manifest.spec.folder
        started = time.monotonic()
        totals = Totals()
        outcomes: dict[str, Outcome] = {}
        collected: set[str] = set()

        def add(entry: Entry) -> None:
            with self._lock:
                if isinstance(entry, TestsCollected):
                    self._planned += len(entry.tests.keys() - collected)
                    collected.update(entry.tests)
                elif isinstance(entry, ResultRecorded):
                    if entry.result.test in outcomes:  # a retry or a proof replaces the result
                        totals.add(outcomes[entry.result.test], -1)
                    else:
                        self._done += 1
                    outcomes[entry.result.test] = entry.result.outcome
                    totals.add(entry.result.outcome)
                    self._show(name, totals)

        try:
            yield add
        finally:
            if not self._with_totals and self._is_live:
                print(CLEAR_LINE, end="", file=sys.stderr, flush=True)
            if self._with_totals and totals.tests:
                say(f"{name}: {counts(totals)} in {time.monotonic() - started:.1f} s")
            if not self._is_live:
                self._last_shown = time.monotonic()

    def _show(self, session: str, totals: Totals) -> None:
        if time.monotonic() - self._last_shown < self._pause:
            return
        self._last_shown = time.monotonic()
        planned = max(self._planned, self._done)
        if not self._is_live:
            self._pause = min(2 * self._pause, LONGEST_SILENCE)
            say(f"{self._done} of {planned} tests are done; {session} so far: {counts(totals)}")
            return
        bar = ("#" * (BAR * self._done // planned)).ljust(BAR, "-")
        text = f"[{bar}] {self._done}/{planned}  {session}: {counts(totals)}"
        width = shutil.get_terminal_size().columns - 1
        print(CLEAR_LINE + text[:width], end="", file=sys.stderr, flush=True)
