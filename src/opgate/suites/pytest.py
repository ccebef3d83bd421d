"""`kind: pytest`: a team's own test files, unmodified. Each file is a job."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from opgate.document.types import Count, Devices, Seconds
from opgate.model import DType, Job, Result
from opgate.model.folders import Folders
from opgate.suites.base import Limits, Problem, Suite, WorkerSetup, working_folder
from opgate.suites.imports import FileDigests
from opgate.suites.pytest_files import find_files, find_folders, is_named

if TYPE_CHECKING:  # reading a pipeline must stay quick, so the protocol is imported where it is used
    from opgate.model.protocol import Listed, ProofPlan, RunPytest
    from opgate.model.spool import Spool
    from opgate.suites.context import JobContext, SuiteContext

SETTINGS_FILES = ("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg")
"""What pytest looks for in the folders above a test."""


@dataclass(frozen=True, kw_only=True)
class Override:
    """The limits of the files that a glob matches."""

    timeout: Seconds | None = None
    devices: Devices | None = None


@dataclass(frozen=True, kw_only=True)
class PytestSuite(Suite):
    """Files that pytest can run. docs/suites.md explains the keys."""

    kind: Literal["pytest"] = "pytest"
    paths: tuple[str, ...]
    exclude: tuple[str, ...] = ()
    select: dict[DType, str] = field(default_factory=dict)
    pythonpath: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    setup: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    overrides: dict[str, Override] = field(default_factory=dict)
    retries: Count = 0

    packages = ("pytest",)
    has_test_files = True

    def problems(self, dtypes: Collection[DType]) -> Iterator[Problem]:
        if not self.paths:
            yield Problem(("paths",), "`paths` is empty; list files, folders or globs")
        for dtype in self.select:
            if dtype not in dtypes:
                yield Problem(("select", dtype), f"no backend of this suite has {dtype}; add it to `dtypes`")

    def session_dtypes(self) -> Collection[DType]:
        return self.select

    def variables(self) -> Mapping[str, str]:
        return self.env

    def worker_setup(self, folders: Folders, env: Mapping[str, str | None]) -> WorkerSetup:
        # In the environment, so that the interpreters which a test starts find these folders too.
        entries = [str(folder) for folder in self.import_folders(folders)]
        inherited = env.get("PYTHONPATH") or os.environ.get("PYTHONPATH")
        if inherited:
            entries.append(inherited)
        variables = dict(env)
        variables["PYTHONPATH"] = os.pathsep.join(entries) or None
        variables.setdefault("PYTEST_ADDOPTS", None)  # a `-k` left in the shell would drop tests unseen
        cwd = working_folder(folders, self.cwd)
        return WorkerSetup(variables, cwd, pytest=True, preload=self.preload, setup=self.setup)

    def limits(self, job: Job) -> Limits:
        limits = super().limits(job)
        for pattern, override in self.overrides.items():
            if is_named(job.target, (pattern,)):
                limits = Limits(override.timeout or limits.timeout, override.devices or limits.devices)
        return limits

    def max_retries(self) -> int:
        return self.retries

    def may_aim(self, job: Job, folders: Folders) -> bool:
        # Reading a file is far quicker than collecting it.
        return b"kernel(" in folders.locate(job.target).read_bytes()

    def test_files(self, name: str, folders: Folders) -> list[str]:
        return find_files(folders, name, self.paths, self.exclude)

    def import_folders(self, folders: Folders) -> list[Path]:
        return [folders.locate(entry) for entry in self.pythonpath]

    def recorded(self, name: str, spool: Spool) -> Suite:
        args = (*self.args, "-p", "opgate.worker.recording.tests")
        return replace(self, args=args, env={**self.env, **spool.as_environment()}, retries=0)

    def list_jobs(self, context: SuiteContext) -> Listed:
        from opgate.model.protocol import FileNames, FindFileNames, Listed

        request = FindFileNames(find_folders(context.folders, self.paths), self.args)
        file_names = context.ask(request, FileNames).globs
        files = find_files(context.folders, context.name, self.paths, self.exclude, file_names)
        digests = FileDigests(self.import_folders(context.folders))
        jobs = [
            Job(context.name, file, {}, open=True, digest=digests.of(context.folders.locate(file))) for file in files
        ]
        return Listed(jobs)

    def inputs(self, context: SuiteContext, jobs: Sequence[Job]) -> list[Path]:
        folders = {context.folders.locate(job.target).resolve().parent for job in jobs}
        folders.update(map(Path, find_folders(context.folders, self.paths)))
        above = {parent for folder in folders for parent in folder.resolve().parents}
        settings = [folder / name for folder in above for name in SETTINGS_FILES]
        return [*folders, *settings, working_folder(context.folders, self.cwd)]

    def run_job(self, context: JobContext) -> None:
        with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            context.run_tests(partial(self._request, context, scratch))

    def _request(self, context: JobContext, scratch: str, proof: ProofPlan | None) -> RunPytest:
        from opgate.model.protocol import RunPytest

        results = context.results()
        args = self.args
        if context.dtype:
            args += ("-k", self.select[context.dtype])
        return RunPytest(
            path=str(context.folders.locate(context.job.target)),
            file_id=context.job.stand_in,
            scratch=scratch,
            args=args,
            dtype=context.dtype,
            device_dtypes=context.device_dtypes,
            selection=context.selection,
            exclude=self.exclude,
            left_out=frozenset(context.job.left_out),
            only=context.only,
            known=tuple(context.planned()),
            done=frozenset(results),
            repeatable=frozenset(test for test, result in results.items() if _is_repeatable(result)),
            do_not_run=context.do_not_run,
            proof=proof,
        )


def _is_repeatable(result: Result) -> bool:
    return not result.ended_process and not result.skipped_by_waiver
