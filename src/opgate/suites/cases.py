"""What the suites share whose tests are opgate's own cases."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opgate.model import Failure, FailureKind
from opgate.model.comments import comment

if TYPE_CHECKING:  # reading a pipeline must stay quick, so the protocol is imported where it is used
    from opgate.model.protocol import CatalogCases, RecordedCalls, RunCases
    from opgate.suites.context import JobContext

DEFAULT_ENV = {"MALLOC_PERTURB_": "165"}  # uninitialised output is the same wrong value every time


def remaining_tests(context: JobContext) -> list[str]:
    """Return the job's tests that are wanted, and have no result yet."""
    done = context.results()
    wanted = [context.only] if context.only else context.planned()
    return [test for test in wanted if test not in done]


def run_cases(context: JobContext, cases: CatalogCases | RecordedCalls) -> None:
    """Run those of a job's cases that remain."""
    context.run_tests(lambda _: _request(context, cases, remaining_tests(context)))


def case_script(context: JobContext, cases: CatalogCases | RecordedCalls, test: str, failure: Failure) -> str:
    """Return the stand-alone script of a failed case, once it is shrunk, under a line that says how to run it."""
    from opgate.model.protocol import Script, ShrinkCase, WriteScript

    run = _request(context, cases, [test])
    steps = () if failure.kind is FailureKind.TIMEOUT else context.shrink(ShrinkCase(run, failure))
    words = [f"{name}={value}" for name, value in DEFAULT_ENV.items()]
    # Only the names of the pipeline's own variables: their values may be secrets.
    words += [f"{name}=..." for name in context.variables]
    heading = comment(f"Run with: {shlex.join(words)} python THIS_FILE")
    return f"{heading}\n{context.ask(WriteScript(run, failure, steps), Script).text}"


def _request(context: JobContext, cases: CatalogCases | RecordedCalls, tests: Sequence[str]) -> RunCases:
    from opgate.model.protocol import RunCases

    return RunCases(
        cases=cases,
        op=context.job.target,
        tests=tuple(tests),
        failed=tuple(test for test, result in context.results().items() if result.failed or result.evidence.unchecked),
        tolerances=context.tolerances(),
        do_not_run=context.do_not_run,
    )
