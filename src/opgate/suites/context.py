"""What a suite may ask of the run around it. `opgate.run` implements these."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, TypeVar

from opgate.model import Cell, DType, Failure, Filter, Job, Result, Tolerance
from opgate.model.folders import Folders
from opgate.model.narrowing import Narrowing
from opgate.model.protocol import DoNotRun, ProofPlan, Request, ShrinkCase, TimeKernels
from opgate.model.speed import OtherBuild

E = TypeVar("E")


@dataclass(frozen=True)
class ProcessEnd:
    """How a command ended."""

    code: int | None
    """The exit status, negative for a signal. None if the process was lost."""
    description: str
    """Such as "exited with status 1"."""
    failure: Failure
    output: str


class SuiteContext(Protocol):
    """One suite in one session."""

    name: str
    backend: str
    dtype: DType | None
    backend_dtypes: tuple[DType, ...]
    framework: str
    narrowing: Narrowing
    rehearsal: bool
    seed: int | None
    folders: Folders
    op_modules: tuple[str, ...]
    """Those of all the pipeline's suites."""

    def wanted(self) -> Filter:
        """Return a filter for listing. The session drops each test that it does not select, and may drop more."""

    def ask(self, request: Request, answer: type[E]) -> E:
        """Send the suite's worker a request that runs no kernel, and return the answer."""

    def card_ops(self) -> Collection[str] | None:
        """Return the ops that the backend has kernels for, or None if it runs on the framework's CPU device."""

    def python(self) -> Path:
        """Return the backend's interpreter, installing the framework if need be."""

    def installed(self, python: Path | None = None) -> list[Path]:
        """Return the folders that hold the packages of an interpreter, by default the backend's."""


class JobContext(SuiteContext, Protocol):
    """One job on the host that runs it. Test ids are without the job's suffix here."""

    job: Job
    only: str | None
    """The one test to run, in a retry."""
    selection: Filter
    device_dtypes: tuple[DType, ...]
    do_not_run: DoNotRun
    variables: dict[str, str]
    """The environment variables that the pipeline sets for the job."""

    def planned(self) -> dict[str, Cell | None]:
        """Return the job's tests that are known so far, each with its aim."""

    def results(self) -> dict[str, Result]:
        """Return the job's results so far."""

    def tolerances(self) -> dict[str, Tolerance]:
        """Return the tolerances that the vendor or the pipeline widens for the job's aims, by op."""

    def collect(self, tests: Mapping[str, Cell | None]) -> None:
        """Add tests to an open job. Each must then get a result."""

    def record(self, result: Result) -> None:
        """Store a result, with secrets taken out and long texts cut."""

    def redact(self, text: str) -> str:
        """Return text without the secrets of the job's environment. `record` does this for all but a test's id."""

    def run_tests(self, request: Callable[[ProofPlan | None], Request]) -> None:
        """Run tests in the suite's worker and record their results.

        After a crash the rest go on in a fresh process, so `request` is called once for each process. It is given a
        plan when an open job's tests have all run, and there are kernels to prove by corruption.
        """

    def shrink(self, request: ShrinkCase) -> tuple[int, ...]:
        """Try simpler forms of a failed case on the job's cards, and return the steps that keep its failure."""

    def compare_speed(self, request: TimeKernels, against: OtherBuild, threshold: float) -> None:
        """Time the job's tests in turns on the backend's build and on another, and record their results."""

    def run_command(self, words: Sequence[str], cwd: Path) -> ProcessEnd:
        """Run a command on the job's cards, within the job's timeout."""
