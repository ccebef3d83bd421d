"""Tells whether a command left tests out: it stopped at a failure, was cut short, or was a dry run."""

import re
from collections.abc import Sequence
from pathlib import Path

from opgate.suites.command_ctest import stopped_early
from opgate.suites.context import ProcessEnd

_CUT_SHORT = range(124, 160)
"""The statuses by which `timeout`, a shell or a container says that a program was stopped or never started."""
_PYTEST_CUT_SHORT = range(2, 5)
"""Interrupted, an internal error, and bad usage."""
# pytest, also under xdist, and cargo-nextest.
_SAYS_STOPPED = re.compile(
    r"^!+ .*(stopping after \d+ failures|Interrupt|outcomes\.Exit).* !+$|tests? (was|were) not run due to", re.MULTILINE
)
_STOP_FLAG = re.compile(
    r"(?<!\S)(--?(gtest_)?fail[-_]?fast|--stop-on-(failure|error|defect)|--bail|--exitfirst|--exitonfailure|--abortx?"
    r"|--notest_keep_going)(?![\w-]|=(?i:0|false|no))|\b(unittest|xmlrunner) (\S+ )*?-f\b"
)
_DRY_RUN_FLAG = re.compile(r"(?<!\S)--(test-)?dry-?run(?![\w-]|=(?i:0|false|no))")


def was_cut_short(words: Sequence[str], end: ProcessEnd) -> bool:
    """Return whether an exit status says more than that tests failed."""
    is_pytest = any(Path(word).name == "pytest" for word in words)
    return end.code in _CUT_SHORT or (is_pytest and end.code in _PYTEST_CUT_SHORT)


def stops_at_failure(words: Sequence[str], end: ProcessEnd) -> bool:
    """Return whether a failure kept the command from going on. Its output also shows that through a script."""
    return bool(_SAYS_STOPPED.search(end.output) or stopped_early(end.output) or _STOP_FLAG.search(" ".join(words)))


def is_dry_run(words: Sequence[str]) -> bool:
    """Return whether the command was told to run nothing. Mocha, RSpec and Robot then report passes."""
    return bool(_DRY_RUN_FLAG.search(" ".join(words)))
