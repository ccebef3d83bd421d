"""What the suites share whose tests are opgate's own cases."""

from __future__ import annotations

import shlex
from typing import TYPE_CHECKING

from opgate.model.comments import comment

if TYPE_CHECKING:
    from opgate.suites.context import JobContext

DEFAULT_ENV = {"MALLOC_PERTURB_": "165"}  # uninitialised output is the same wrong value every time


def remaining_tests(context: JobContext) -> list[str]:
    """Return the job's tests that are wanted, and have no result yet."""
    done = context.results()
    wanted = [context.only] if context.only else context.planned()
    return [test for test in wanted if test not in done]


def with_command(script: str, context: JobContext) -> str:
    """Return a stand-alone script under a line that says how to run it."""
    words = [f"{name}={value}" for name, value in DEFAULT_ENV.items()]
    # Only the names of the pipeline's own variables: their values may be secrets.
    words += [f"{name}=..." for name in context.variables]
    return comment(f"Run with: {shlex.join(words)} python THIS_FILE") + f"\n{script}"
