"""The worker's side of shrinking a failed case. A crash ends the process, so each try is announced first."""

from dataclasses import replace
from itertools import islice

from opgate.catalog.shrink import simpler
from opgate.model import protocol
from opgate.worker.cases.catalog import CatalogTest
from opgate.worker.cases.job import CatalogJob
from opgate.worker.process.reporter import Reporter


def after(test: CatalogTest, steps: tuple[int, ...]) -> CatalogTest:
    """Return the test that some steps lead to. A step is a position among the simpler cases."""
    for step in steps:
        test = replace(test, case=next(islice(simpler(test.case), step, None)))
    return test


def shrink(job: CatalogJob, request: protocol.ShrinkCase, reporter: Reporter) -> None:
    """Take each step that keeps the failure, until there is none."""
    test = after(job.only_test(), request.steps)
    candidates = islice(enumerate(simpler(test.case)), request.first_try, None)
    while candidate := next(candidates, None):
        step, case = candidate
        reporter.start(str(step))
        result = job.result_of(replace(test, case=case))
        reporter.finish(result)
        if result.failure == request.failure:
            test = replace(test, case=case)
            candidates = islice(enumerate(simpler(case)), None)
