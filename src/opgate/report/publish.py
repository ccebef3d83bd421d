"""Writes a judgement into the result folder, and prints it."""

import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

from opgate.gate.verdict import Judgement
from opgate.report.page import page
from opgate.report.summary import summary
from opgate.report.text import print_json
from opgate.results import files
from opgate.results.last_run import VERDICT


def write_reports(judgement: Judgement, out: Path) -> None:
    """Write the page, the summary and gate.json. If the disk fills up on the way, none of them stays."""
    try:
        with files.replacing(out / files.PAGE) as file:
            file.write(page(judgement))
        with files.replacing(out / files.SUMMARY) as file:
            file.write(summary(judgement).encode())
        files.write_json(out / files.GATE, judgement)
    except OSError:
        for name in VERDICT:
            (out / name).unlink(missing_ok=True)
        raise


def add_to_step_summary(markdown: str) -> None:
    """Append to the summary of the GitHub step in which opgate runs, if there is one."""
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if step_summary:
        with Path(step_summary).open("ab") as file:
            file.write(markdown.encode() + b"\n")


def announce(judgement: Judgement, as_json: bool, show: Callable[[Judgement, TextIO, bool], None]) -> None:
    """Print the report, and add the summary to that of a GitHub step. With `as_json`, stdout gets only JSON."""
    add_to_step_summary(summary(judgement))
    verbose = logging.getLogger("opgate").isEnabledFor(logging.DEBUG)
    show(judgement, sys.stderr if as_json else sys.stdout, verbose)
    if as_json:
        print_json(judgement)
