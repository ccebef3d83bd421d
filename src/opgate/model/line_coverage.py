"""Changed-line coverage, as it is measured and then judged."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LineCoverage:
    """The changed lines that tests ran and missed, each as a file and a line number."""

    covered: set[tuple[str, int]]
    missed: set[tuple[str, int]]
    unmatched: list[str]
    """The globs that match no report."""
    unmeasured: list[str]
    """The changed files of compiled code for which no report has a changed line."""
