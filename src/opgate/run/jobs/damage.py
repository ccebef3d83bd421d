"""Charges a failure that a new process does not repeat to the case that caused it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from opgate.model import Outcome, Result, protocol
from opgate.run.jobs.recorder import JobRecorder
from opgate.run.jobs.reuse import DAMAGED, Step, find_damage
from opgate.run.workers.process import JobProcess

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Doubt:
    """A failure in a process that had run other jobs."""

    fault: Result
    """It is the job's stand-in if no case was running."""
    step: Step
    earlier: Sequence[Step]

    def settle(
        self,
        recorder: JobRecorder,
        fork: Callable[[protocol.Request], AbstractContextManager[JobProcess]],
        timeout: float,
    ) -> None:
        """Record whose failure it is, now that a new process has run the job."""
        is_of_case = self.fault.test in self.step.request.tests
        if is_of_case and _is_alike(recorder.result(self.fault.test), self.fault):
            return

        def fails_after(steps: Sequence[Step]) -> bool:
            requests = [step.request for step in (*steps, self.step)]
            with fork(requests[0]) as process:
                return self._fails(process, requests[1:], timeout)

        log.info("%s failed only after other jobs; looking for the case that damaged its process", self.fault.test)
        culprits = find_damage(self.earlier, fails_after)
        if is_of_case and not culprits:
            message = f"{self.fault.message} (it failed in a process that had run other jobs, and not in a new one)"
            recorder.record(replace(self.fault, message=message))
            return
        message = f"after it, in the same process, {self.fault.test} fails, and alone it does not: {self.fault.message}"
        result = Result("", Outcome.ERROR, message=message, detail=self.fault.detail, failure=DAMAGED)
        tests = [test for step in culprits for test in step.request.tests]
        if len(tests) == 1:
            theirs = recorder.for_job(culprits[0].job)
            theirs.record(replace(result, test=tests[0], aim=theirs.planned()[tests[0]]))
            return
        # No kernel can be named, so the result has no aim.
        jobs = ", ".join(dict.fromkeys(step.job.id for step in culprits or self.earlier))
        message = (
            f"{self.fault.test} fails in a process that has run {jobs}, and alone it does not: {self.fault.message}"
        )
        test = f"{self.step.job.stand_in}[damaged-process]"
        recorder.collect({test: None})
        recorder.record(replace(result, test=test, message=message))

    def _fails(self, process: JobProcess, later: Sequence[protocol.RunCases], timeout: float) -> bool:
        """Return whether a process meets the failure again, or ends before it gets that far."""
        pending = list(later)
        while True:
            for event in process.events(timeout):
                if pending:
                    continue
                if isinstance(event, protocol.TestFinished) and event.result.test == self.fault.test:
                    return _is_alike(event.result, self.fault)
                if isinstance(event, protocol.TestStarted) and self.fault.test == self.step.job.stand_in:
                    return False
            if not process.is_waiting or not pending:
                return not process.is_waiting
            process.assign(pending.pop(0))


def _is_alike(result: Result, fault: Result) -> bool:
    return result.failure is not None and fault.failure is not None and result.failure.kind is fault.failure.kind
