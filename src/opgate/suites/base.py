"""The protocol of a kind of suite. A suite's fields are its keys in the pipeline file."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from opgate.document.types import Devices, KeyPath, Name, Seconds
from opgate.model import DType, Failure, Job, UsageError
from opgate.model.folders import Folders

if TYPE_CHECKING:  # reading a pipeline must stay quick, and needs none of these
    from opgate.model.protocol import Listed
    from opgate.model.spool import Spool
    from opgate.model.trace import Demand
    from opgate.suites.context import JobContext, SuiteContext


class Problem(NamedTuple):
    """A mistake in a suite's keys. The message names the fix."""

    key: KeyPath
    message: str


class Limits(NamedTuple):
    """The seconds that each test of a job may take, and the cards that the job wants."""

    timeout: float
    devices: Devices


class WorkerSetup(NamedTuple):
    """How the worker that runs a suite's jobs is started. In `env`, None unsets a variable."""

    env: Mapping[str, str | None]
    cwd: Path | None = None
    pytest: bool = False
    preload: tuple[str, ...] = ()
    setup: str | None = None


class UnfinishedJobError(Exception):
    """A job could not reach its end, which makes its session incomplete. The message says why."""


class NoTestError(UnfinishedJobError):
    """A job came to its end and executed no test. Resuming it would do the same."""


@dataclass(frozen=True, kw_only=True)
class Suite(ABC):
    """A kind of suite must list its jobs and run one. All else has a default."""

    backends: tuple[Name, ...] = ()
    timeout: Seconds = 120
    devices: Devices = 1

    needs_framework: ClassVar[bool] = True
    """Whether jobs run in the framework's interpreter."""
    packages: ClassVar[tuple[str, ...]] = ()
    """What must be installed beside the framework."""
    default_env: ClassVar[Mapping[str, str]] = {}
    """The variables that the suite's worker gets unless the pipeline or the plugin sets them."""
    can_rehearse: ClassVar[bool] = False
    runs_alone: ClassVar[bool] = False
    """Whether the suite's sessions run one job at a time."""
    has_test_files: ClassVar[bool] = False
    """Whether the tests are a team's own files, of which some must execute in each of the suite's sessions."""
    generates_tests: ClassVar[bool] = False
    """Whether opgate makes the tests, so that a user cannot edit them."""

    @abstractmethod
    def list_jobs(self, context: SuiteContext) -> Listed:
        """Return the suite's jobs in one session, without running a test."""

    @abstractmethod
    def run_job(self, context: JobContext) -> None:
        """Run one job and record its results. Raise `UnfinishedJobError` if the job cannot reach its end."""

    def problems(self, dtypes: Collection[DType]) -> Iterator[Problem]:
        """Yield the mistakes that the types of the keys do not show. `dtypes` are those of the suite's backends."""
        return iter(())

    def session_dtypes(self) -> Collection[DType]:
        """Return the dtypes whose sessions the suite joins. With none, the suite has a session of its own."""
        return ()

    def variables(self) -> Mapping[str, str]:
        """Return the environment variables that the pipeline sets for this suite."""
        return {}

    def worker_setup(self, folders: Folders, env: Mapping[str, str | None]) -> WorkerSetup:
        """Return how the suite's worker starts, given the variables that the pipeline and the plugin set."""
        return WorkerSetup({**self.default_env, **env})

    def limits(self, job: Job) -> Limits:
        """Return the timeout and the cards of one job."""
        return Limits(self.timeout, self.devices)

    def is_random(self) -> bool:
        """Return whether the suite's tests depend on the run's seed."""
        return False

    def has_fewer_cases(self) -> bool:
        """Return whether the suite's keys leave out cases that it runs by default."""
        return False

    def max_retries(self) -> int:
        """Return how often a failed test is tried again."""
        return 0

    def may_aim(self, job: Job, folders: Folders) -> bool:
        """Return whether a job whose tests are not known yet may hold a test that aims at a cell."""
        return False

    def test_files(self, name: str, folders: Folders) -> list[str]:
        """Return the targets of the jobs that are files, so that a change to one can select its job."""
        return []

    def op_modules(self, folders: Folders) -> tuple[str, ...]:
        """Return the paths of the suite's own op modules."""
        return ()

    def import_folders(self, folders: Folders) -> list[Path]:
        """Return the folders from which the suite's test files import."""
        return []

    def inputs(self, context: SuiteContext, jobs: Sequence[Job]) -> list[Path]:
        """Return the files and folders that decide the jobs' results, beside the backend's installed packages."""
        return []

    def replayed_traces(self) -> Sequence[str]:
        """Return the files of the recorded workloads that the suite replays."""
        return ()

    def max_replays(self) -> int | None:
        """Return the most calls that the suite replays for each op and dtype, if it has a limit."""
        return None

    def workloads(self, context: SuiteContext) -> dict[str, list[Demand]]:
        """Return the kernels that each of the suite's recorded workloads calls, by its file."""
        return {}

    def incomplete_workloads(self, context: SuiteContext) -> list[str]:
        """Return the files of the recorded workloads that made calls which `workloads` cannot name."""
        return []

    def recorded(self, name: str, spool: Spool) -> Suite:
        """Return the suite with the calls of its passing tests written to a spool."""
        raise UsageError(f"the suite {name} cannot be recorded; name one of `kind: pytest`")

    def script(self, context: JobContext, test: str, failure: Failure) -> str:
        """Return a stand-alone script that shows one test's failure without opgate."""
        raise UsageError(f"{test} is no catalog case; it is a script already")


def working_folder(folders: Folders, cwd: str | None) -> Path:
    """Return the folder that a suite's `cwd` names: by default the source tree, or else the current folder."""
    if cwd:
        folder = folders.locate(cwd)
        fix = "correct the suite's `cwd`"
    else:
        folder = folders.source or Path.cwd()
        fix = "correct `source`, or set OPGATE_SOURCE"
    if not folder.is_dir():
        raise UsageError(f"{folders.pipeline}: there is no folder {os.path.normpath(folder)}; {fix}")
    return folder
