"""`kind: sums`: a toy kind of suite. Each key of `sums` is a job, which checks that its numbers add up to ten."""

import os
from dataclasses import dataclass
from typing import Literal

from opgate.model import Job, Outcome, Result
from opgate.model.protocol import Listed
from opgate.suites.base import Suite


@dataclass(frozen=True, kw_only=True)
class SumsSuite(Suite):
    kind: Literal["sums"] = "sums"
    sums: dict[str, tuple[int, ...]]

    needs_framework = False

    def list_jobs(self, context):
        return Listed([Job(context.name, name, {f"{context.name}::{name}": None}) for name in self.sums])

    def run_job(self, context):
        total = sum(self.sums[context.job.target])
        outcome = Outcome.PASSED if total == 10 else Outcome.FAILED
        for test in context.planned():
            context.record(Result(test, outcome, message=f"{os.environ['HOST']} got {total}"))
