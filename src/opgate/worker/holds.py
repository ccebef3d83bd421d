"""Tests that a waiver keeps from running."""

from typing import Any

from opgate.model import Cell, Filter, Outcome, Result


def held(request: dict[str, Any], test: str, aim: Cell | None) -> Result | None:
    """The result to give in place of running it."""
    for selector, reason in request["holds"]:
        if Filter(**selector).selects(test + request["suffix"], aim):
            return Result(test, Outcome.SKIPPED, message=reason, aim=aim, notes={"held": "true"})
    return None
