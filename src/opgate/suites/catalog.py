"""`kind: catalog`: opgate's own cases, checked against NumPy references. Each op is a job."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from opgate.document.types import ADDED_KEY, Count, SampleCount
from opgate.model import DType, Failure, Job
from opgate.model.folders import Folders
from opgate.suites.base import Suite, WorkerSetup
from opgate.suites.cases import DEFAULT_ENV, case_script, run_cases

if TYPE_CHECKING:  # reading a pipeline must stay quick, so the protocol is imported where it is used
    from opgate.model.protocol import CatalogCases, Listed
    from opgate.suites.context import JobContext, SuiteContext


@dataclass(frozen=True, kw_only=True)
class CatalogSuite(Suite):
    """The built-in op entries, and those of the pipeline's own `modules`."""

    kind: Literal["catalog"] = "catalog"
    samples: Literal["all", "ordinary", "deep"] = "all"
    fuzz: SampleCount = field(default=0, metadata=ADDED_KEY)
    modules: tuple[str, ...] = ()
    preload: tuple[str, ...] = field(default=(), metadata=ADDED_KEY)
    retries: Count = 0

    can_rehearse = True
    generates_tests = True
    default_env = DEFAULT_ENV

    def session_dtypes(self) -> Collection[DType]:
        return tuple(DType)

    def is_random(self) -> bool:
        return self.fuzz > 0

    def has_fewer_cases(self) -> bool:
        return self.samples == "ordinary"

    def worker_setup(self, folders: Folders, env: Mapping[str, str | None]) -> WorkerSetup:
        return super().worker_setup(folders, env)._replace(preload=self.preload)

    def max_retries(self) -> int:
        return self.retries

    def list_jobs(self, context: SuiteContext) -> Listed:
        from opgate.model.protocol import ListCases, Listed

        cases = self._cases(context)
        if not context.narrowing.modes:  # otherwise it takes every case to tell whether a mode is misspelt
            cases = replace(cases, wanted=context.wanted())
        return context.ask(ListCases(cases), Listed)

    def run_job(self, context: JobContext) -> None:
        run_cases(context, self._cases(context))

    def op_modules(self, folders: Folders) -> tuple[str, ...]:
        return tuple(str(folders.resolve(module)) for module in self.modules)

    def inputs(self, context: SuiteContext, jobs: Sequence[Job]) -> list[Path]:
        return [context.folders.resolve(module).parent for module in self.modules]

    def script(self, context: JobContext, test: str, failure: Failure) -> str:
        return case_script(context, self._cases(context), test, failure)

    def _cases(self, context: SuiteContext) -> CatalogCases:
        from opgate.model.protocol import CatalogCases

        assert context.dtype, "the catalog joins only the sessions of dtypes"
        return CatalogCases(
            suite=context.name,
            framework=context.framework,
            dtype=context.dtype,
            modules=self.op_modules(context.folders),
            samples=self.samples,
            fuzz=self.fuzz,
            seed=context.seed or 0,
            rehearse=context.rehearsal,
            narrowing=context.narrowing,
        )
