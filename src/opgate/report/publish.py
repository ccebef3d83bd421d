"""Writes a judgement into the result folder, and prints it."""

import os
import sys
from pathlib import Path

from opgate.gate.verdict import Judgement
from opgate.report import terminal
from opgate.report.page import page
from opgate.report.summary import summary
from opgate.report.text import print_json
from opgate.results import files


def publish(judgement: Judgement, out: Path, as_json: bool) -> None:
    """Write gate.json, the summary and the page, and print the report. With `as_json`, stdout gets only JSON."""
    files.write_json(out / files.GATE, judgement)
    markdown = summary(judgement).encode()
    with files.replacing(out / files.SUMMARY) as file:
        file.write(markdown)
    with files.replacing(out / files.PAGE) as file:
        file.write(page(judgement))
    step_summary = os.environ.get("GITHUB_STEP_SUMMARY")
    if step_summary:
        with Path(step_summary).open("ab") as file:
            file.write(markdown + b"\n")

    if as_json:
        terminal.show(judgement, sys.stderr)
        print_json(judgement)
    else:
        terminal.show(judgement, sys.stdout)
