"""One process for many jobs of cases, where each new process would have to load the device's runtime.

A case that fails in such a process runs again in a new one. If it passes there, the earlier cases are searched for
the one that damaged the process.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace

from opgate.model import Failure, FailureKind, Job, protocol
from opgate.run.workers.process import JobProcess

MAX_JOBS = 100
"""For one process. This limits what a runtime's caches and leaks add up to, and the length of a search."""
DAMAGED = Failure(FailureKind.ERROR, "it damages its process")


@dataclass(frozen=True)
class Step:
    """Some cases of a job, as one process ran them."""

    job: Job
    request: protocol.RunCases

    def one_by_one(self) -> list["Step"]:
        """Return a step for each case."""
        return [Step(self.job, replace(self.request, tests=(test,))) for test in self.request.tests]


class UsedProcess:
    """A process, and the steps that it has finished."""

    def __init__(self, forked: AbstractContextManager[JobProcess]) -> None:
        self._exit = ExitStack()
        self.process = self._exit.enter_context(forked)
        self.steps: list[Step] = []

    def end(self) -> None:
        """End the process. One that was waiting for a job has left its cards when this returns."""
        if self.process.is_waiting:
            self.process.end()
        self._exit.close()


def find_damage(earlier: Sequence[Step], fails_after: Callable[[Sequence[Step]], bool]) -> Sequence[Step]:
    """Return the fewest of some `earlier` steps after which a case fails, or none if its failure is its own.

    `fails_after` runs some steps and then the case's job in a new process.
    """
    if fails_after(()) or not fails_after(earlier):
        return ()
    needed = earlier
    while len(needed) > 1:
        failing = [half for half in _halves(needed) if fails_after(half)]
        if not failing:
            return needed
        if len(failing) > 1:  # any work will do, as for a kernel that reads memory which it has not written
            return ()
        [needed] = failing
    needed = needed[0].one_by_one()
    while len(needed) > 1:
        failing_half = next(filter(fails_after, _halves(needed)), None)
        if failing_half is None:
            break
        needed = failing_half
    return needed


def _halves(steps: Sequence[Step]) -> list[Sequence[Step]]:
    middle = len(steps) // 2
    return [steps[:middle], steps[middle:]]
