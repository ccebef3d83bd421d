"""One run, from its plan to its verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from opgate.driver.gate import Gate
from opgate.gate.inputs import Inputs, gather
from opgate.gate.verdict import Judgement
from opgate.pipeline.pipeline import Pipeline, Session
from opgate.report.progress import ProgressLine
from opgate.results.manifest import Manifest
from opgate.run.executors.base import Executor
from opgate.run.executors.cluster import Cluster
from opgate.run.executors.dask import DaskExecutor
from opgate.run.executors.local import LocalExecutor
from opgate.run.options import RunOptions
from opgate.run.orchestrator import Orchestrator


@dataclass(frozen=True)
class DriverOptions:
    """All that a front end chooses."""

    run: RunOptions
    baseline: Path | None = None
    as_json: bool = False
    cluster: Cluster | None = None


class Driver:
    """Takes one run through its stages. A front end calls them in order, and then closes the driver."""

    def __init__(self, pipeline: Pipeline, options: DriverOptions) -> None:
        self.options = options.run
        self._gate = Gate(pipeline, options.run.out, options.baseline, options.as_json)
        self._pipeline = pipeline
        self._executor = _executor(pipeline, options)

    def __enter__(self) -> "Driver":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def plan(self, sessions: Sequence[Session], check_filters: bool = True) -> list[Session]:
        """Plan some sessions, and return those that have something to run."""
        return self._orchestrator.plan(sessions, check_filters=check_filters)

    def plan_whole_run(self, check_filters: bool = True) -> list[Session]:
        """Plan every session that can run here, write plan.json, and return those that have something to run."""
        sessions = self._orchestrator.planner.present()
        return self._orchestrator.plan(sessions, whole=not self.options.last_failed, check_filters=check_filters)

    def run(self, sessions: Sequence[Session]) -> list[Manifest]:
        """Run planned sessions, and return their manifests."""
        return self._orchestrator.run_all(sessions)

    def check_filters(self, manifests: Sequence[Manifest]) -> None:
        """Refuse a filter that matched no test. The tests of pytest files are known only once they have run."""
        self._orchestrator.check_filters(manifests)

    def judge(self, manifests: Sequence[Manifest]) -> Judgement:
        """Return the verdict over these sessions alone, and leave the reporting to a gate that will follow."""
        return self._gate.judge(self._inputs(manifests), asked=_names(manifests))

    def publish_sessions(self, manifests: Sequence[Manifest]) -> Judgement:
        """Judge these sessions alone, and publish the verdict."""
        return self._gate.judge_and_publish(self._inputs(manifests), full=False, asked=_names(manifests))

    def publish_folder(self, full: bool) -> Judgement:
        """Judge all that the result folder holds, and publish the verdict."""
        return self._gate.judge_and_publish(gather([self.options.out], self.options.rehearse), full=full)

    def close(self) -> None:
        """End all that the run has started."""
        self._executor.close()

    @cached_property
    def _orchestrator(self) -> Orchestrator:
        """Return the orchestrator. It is made late because it reads the change, which judging alone does not need."""
        return Orchestrator(self._pipeline, self.options, self._executor, ProgressLine)

    def _inputs(self, manifests: Sequence[Manifest]) -> Inputs:
        return gather([self.options.out / manifest.spec.folder for manifest in manifests], self.options.rehearse)


def _executor(pipeline: Pipeline, options: DriverOptions) -> Executor:
    run = options.run
    if options.cluster:
        return DaskExecutor(pipeline, options.cluster, run.install)
    return LocalExecutor(pipeline, run.python, run.install, run.rehearse)


def _names(manifests: Sequence[Manifest]) -> list[str]:
    return [manifest.spec.session for manifest in manifests]
