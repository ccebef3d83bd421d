"""The interface between the orchestrator and the places where jobs run."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass

from opgate.model import Job
from opgate.results.journal import Journal
from opgate.results.manifest import Manifest, Remark, SessionSpec


@dataclass(frozen=True)
class Task:
    """A job of a session, or with `only` the retry of one of the job's tests."""

    manifest: Manifest
    job: Job
    only: str | None = None
    avoid: tuple[str, ...] = ()
    """The cards on which the test has failed, as results name them."""
    access_log: str = ""
    """The file to which the job's processes log what they open."""


@dataclass(frozen=True)
class TaskReport:
    """What is to be said of a task beside its results."""

    unfinished: str = ""
    """Why the job did not reach its end, if it did not."""
    remarks: tuple[Remark, ...] = ()


class Executor(ABC):
    """Plans sessions and runs tasks where the devices are. Several threads may call one executor at once."""

    sessions_run_together = False
    """Whether sessions should run at the same time, because each may have hosts of its own."""

    @abstractmethod
    def absence(self, backend: str) -> str | None:
        """Return what was looked for if a backend is absent, and otherwise None."""

    def warm_up(self, backends: Iterable[str]) -> None:  # noqa: B027
        """Start whatever these backends will need, without waiting for it."""

    @abstractmethod
    def plan(self, spec: SessionSpec) -> Manifest:
        """Return a session's platform and jobs, or the reason why the session cannot start."""

    @abstractmethod
    def slots(self, manifest: Manifest) -> int:
        """Return how many of a session's tasks should be under way at a time."""

    @abstractmethod
    def run(self, task: Task, journal: Journal) -> TaskReport:
        """Run a task to its end, and add its results to the journal."""

    @abstractmethod
    def close(self) -> None:
        """End every running task, and take no more."""
