"""`opgate affected`."""

import sys
from argparse import Namespace

from opgate.cli.common import pipeline_to_run, show_drift
from opgate.plan.affected import Affected, affected
from opgate.report.text import Printer, print_json


def main(arguments: Namespace) -> int:
    """List what the changes since a revision touch."""
    pipeline = pipeline_to_run(arguments)
    found = affected(pipeline, arguments.revision)
    sessions = [session.name for session in found.sessions]
    left_out = [name for name in pipeline.sessions if name not in sessions]
    if arguments.json:
        answer = {
            "everything": found.everything,
            "cells": [cell._asdict() | {"added": cell in found.added} for cell in sorted(found.cells)],
            "jobs": sorted(found.jobs),
            "new_jobs": sorted(found.new_jobs),
            "sessions": sessions,
            "left_out": left_out,
            "reasons": found.reasons,
            "findings": found.drift,
        }
        print_json(answer)
    else:
        _show(found, sessions, left_out)
    return 1 if any(entry.blocking for entry in found.drift) else 0


def _show(found: Affected, sessions: list[str], left_out: list[str]) -> None:
    out = Printer(sys.stdout)
    for file, reason in found.reasons.items():
        out.line((file, "bold"), f"\n  {reason}")
    if found.added:
        out.line("new claims: ", ", ".join(map(str, sorted(found.added))))
    show_drift(out, found.drift)
    out.line("sessions: ", ", ".join(sessions) or "none; the change affects nothing")
    if sessions and left_out:
        out.line("left out, as the change touches none of their cells or tests: ", ", ".join(left_out))
